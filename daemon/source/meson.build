daemon_sources += files('event_set.c')
