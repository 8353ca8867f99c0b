daemon_sources += files(
  'cgroup_feed.c',
  'cgroup_watch.c',
  'containers.c',
  'host_files.c',
  'runtime_formats.c',
  'runtimes.c',
)
