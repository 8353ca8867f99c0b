daemon_sources += files('configured.c', 'run.c')
