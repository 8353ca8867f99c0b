common_sources += files('host_checks.c', 'tracefs_mount.c')
