daemon_sources += files('known_stalls.c', 'log_files.c', 'row.c', 'stall_log.c', 'stall_totals.c')
daemon_libraries += json_dep
