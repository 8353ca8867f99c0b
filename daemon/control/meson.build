daemon_sources += files('connection.c', 'queries.c', 'requests.c', 'server.c')
