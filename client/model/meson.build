client_sources += files(
  'adapter.c',
  'best.c',
  'fact_stream.c',
  'gaps.c',
  'histogram.c',
  'model.c',
  'pairs.c',
  'pool.c',
  'schedule.c',
  'table.c',
  'tally.c',
  'threads.c',
)
