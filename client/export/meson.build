client_sources += files(
  'copy_header.c',
  'copy_tasks.c',
  'ctf.c',
  'ctf_class.c',
  'ctf_stream.c',
  'named_chunks.c',
  'pprof.c',
  'profile.c',
  'trace_copy.c',
  'trace_parts.c',
)
