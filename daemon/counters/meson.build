daemon_sources += files('counters.c')
session_parts += ['counters']
