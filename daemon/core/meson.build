daemon_sources += files(
  'budget.c',
  'exposition.c',
  'fd_store.c',
  'hotplug.c',
  'services.c',
)
