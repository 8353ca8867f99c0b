daemon_sources += files('looks.c', 'observer.c', 'sightings.c', 'proc.c', 'task_filter.c', 'task_tracker.c')
