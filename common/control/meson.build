common_sources += files('event_pattern.c', 'frame.c', 'session_check.c', 'session_options.c')
