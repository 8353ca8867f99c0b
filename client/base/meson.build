client_sources += files(
  'clock_steps.c',
  'command.c',
  'histogram.c',
  'moment.c',
  'output_file.c',
  'pool.c',
  'scope.c',
  'scope_search.c',
  'sentences.c',
  'table.c',
  'top_n.c',
  'when.c',
)
