common_sources += files('cgroup_path.c')
