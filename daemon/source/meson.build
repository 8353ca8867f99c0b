daemon_sources += files('context.c', 'event_set.c', 'source.c')
