client_sources += files(
  'copy_header.c',
  'copy_tasks.c',
  'cut.c',
  'merge.c',
  'trace_copy.c',
  'trace_parts.c',
)
client_commands += ['cut', 'merge']
