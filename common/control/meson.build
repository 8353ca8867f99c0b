common_sources += files('frame.c', 'session_check.c', 'session_options.c')
