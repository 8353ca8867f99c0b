client_sources += files(
  'best.c',
  'command.c',
  'histogram.c',
  'output_file.c',
  'pool.c',
  'scope.c',
  'sentences.c',
  'table.c',
  'when.c',
)
