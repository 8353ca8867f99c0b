daemon_sources += files('memlog.c', 'ring.c', 'spool.c')
