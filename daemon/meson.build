daemon_sources += files('reload.c', 'run.c')
