daemon_sources += files(
  'cpu_pipe.c',
  'events.c',
  'ftrace_source.c',
  'instance.c',
  'syscall_abis.c',
  'throttle.c',
  'tracefs.c',
)
