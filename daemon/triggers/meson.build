daemon_sources += files(
  'event_record.c',
  'event_watcher.c',
  'manager_bus.c',
  'on_save.c',
  'pressure_watcher.c',
  'save_limiter.c',
  'span_watcher.c',
  'triggers.c',
  'unit_watcher.c',
  'wait_watcher.c',
)
