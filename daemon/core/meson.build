daemon_sources += files(
  'budget.c', 'daemon.c',
  'exposition.c',
  'fd_store.c',
  'hotplug.c',
  'services.c',
)
