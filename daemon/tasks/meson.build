daemon_sources += files('observer.c', 'proc.c', 'tracker.c')
