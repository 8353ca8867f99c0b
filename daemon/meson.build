daemon_sources += files('budget.c', 'configured.c', 'fd_store.c', 'run.c', 'services.c')
