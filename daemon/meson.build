daemon_sources += files('budget.c', 'configured.c', 'fd_store.c', 'hotplug.c', 'run.c', 'services.c')
