daemon_sources += files('keeper.c', 'observer.c', 'proc.c')
