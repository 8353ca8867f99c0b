common_sources += files('confine.c', 'host_checks.c', 'pid_namespace.c', 'tracefs_mount.c')
