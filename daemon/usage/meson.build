daemon_sources += files('cgroup_clock.c', 'usage_log.c', 'usage_source.c')
