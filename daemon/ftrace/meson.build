daemon_sources += files(
  'cpu_pipe.c',
  'events.c',
  'ftrace_part.c',
  'instance.c',
  'selection.c',
  'throttle.c',
  'tracefs.c',
)
session_parts += ['ftrace']
