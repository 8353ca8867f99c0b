daemon_sources += files('container_totals.c', 'known_stalls.c', 'log_files.c', 'row.c', 'stall_log.c', 'stall_totals.c')
daemon_libraries += json_dep
