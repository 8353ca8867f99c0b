daemon_sources += files(
  'carry.c',
  'endpoint.c',
  'hub.c',
  'part.c',
  'senders.c',
  'span_log.c',
  'thread_ids.c',
  'tracker.c',
  'watch.c',
)
