daemon_sources += files('copier.c', 'history.c', 'output.c', 'saved.c')
