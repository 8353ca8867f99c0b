daemon_sources += files(
  'apart.c',
  'budget.c', 'daemon.c',
  'container.c',
  'exposition.c',
  'fd_store.c',
  'hotplug.c',
  'locked_memory.c',
  'services.c',
)
