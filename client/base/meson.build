client_sources += files(
  'command.c',
  'histogram.c',
  'output_file.c',
  'pool.c',
  'scope.c',
  'scope_search.c',
  'sentences.c',
  'table.c',
  'top_n.c',
  'when.c',
)
