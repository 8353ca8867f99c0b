daemon_sources += files(
  'budget.c', 'daemon.c',
  'container.c',
  'exposition.c',
  'fd_store.c',
  'hotplug.c',
  'services.c',
)
