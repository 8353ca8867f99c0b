daemon_sources += files(
  'cpu_pipe.c',
  'event_set.c',
  'events.c',
  'ftrace_part.c',
  'instance.c',
  'throttle.c',
  'tracefs.c',
)
