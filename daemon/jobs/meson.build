daemon_sources += files('jobs.c', 'waiting.c')
