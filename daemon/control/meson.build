daemon_sources += files(
  'audit.c',
  'connection.c',
  'doctor.c',
  'queries.c',
  'requests.c',
  'server.c',
  'spool_queries.c',
)
