common_sources += files(
  'buffer.c',
  'clock.c',
  'cpu_set.c',
  'error.c',
  'file.c',
  'id_map.c',
  'interner.c',
  'json.c',
  'log.c',
  'quantity.c',
  'text.c',
  'wire.c',
)
