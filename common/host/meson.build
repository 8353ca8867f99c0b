common_sources += files('host_checks.c', 'pid_namespace.c', 'tracefs_mount.c')
