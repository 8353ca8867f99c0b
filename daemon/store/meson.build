daemon_sources += files('memlog.c', 'ring.c', 'spool.c', 'spool_quota.c', 'spool_writing.c')
