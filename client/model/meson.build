client_sources += files(
  'pool.c',
  'table.c',
)
