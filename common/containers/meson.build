common_sources += files('cgroup_names.c', 'cgroup_path.c', 'container.c')
