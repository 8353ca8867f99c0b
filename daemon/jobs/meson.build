daemon_sources += files('jobs.c')
