daemon_sources += files('counters.c')
