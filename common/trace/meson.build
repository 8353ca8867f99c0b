common_sources += files(
  'cgroup_path.c',
  'chunk.c',
  'chunk_list.c',
  'foreign.c',
  'packet.c',
  'task_packets.c',
  'task_table.c',
  'trace_file.c',
  'trace_layout.c',
  'trace_writer.c',
)
