daemon_sources += files('connection.c', 'doctor.c', 'queries.c', 'requests.c', 'server.c', 'spool_queries.c')
