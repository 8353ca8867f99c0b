daemon_sources += files('run.c')
