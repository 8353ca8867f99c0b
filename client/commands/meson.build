client_sources += files(
  'command.c',
  'command_line.c',
  'connection.c',
  'doctor.c',
  'events.c',
  'help.c',
  'interrupts.c',
  'live_line.c',
  'metrics.c',
  'output_file.c',
  'program.c',
  'record.c',
  'remote.c',
  'saved_trace.c',
  'selection.c',
  'sessions.c',
  'spool.c',
  'status.c',
  'when.c',
)

# In the order of --help.
