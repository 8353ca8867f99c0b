daemon_sources += files('tree.c')
