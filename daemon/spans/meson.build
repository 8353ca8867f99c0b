daemon_sources += files(
  'endpoint.c',
  'open_spans.c',
  'senders.c',
  'span_collector.c',
  'span_log.c',
  'spans_source.c',
  'thread_ids.c',
  'tracker.c',
  'watch.c',
)
