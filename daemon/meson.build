daemon_sources += files('budget.c', 'fd_store.c')
