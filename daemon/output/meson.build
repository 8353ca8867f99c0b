daemon_sources += files('copier.c', 'history.c', 'output.c', 'queues.c', 'saved.c')
