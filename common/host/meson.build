common_sources += files('tracefs_mount.c')
