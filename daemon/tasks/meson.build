daemon_sources += files('observer.c', 'proc.c', 'task_filter.c', 'task_tracker.c')
