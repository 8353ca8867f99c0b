daemon_sources += files('event_layout.c', 'ring_map.c', 'ring_reader.c', 'scheduler.c')
