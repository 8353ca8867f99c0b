daemon_sources += files('config.c', 'ini.c', 'keys.c')
