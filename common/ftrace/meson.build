common_sources += files(
  'catalog.c',
  'format.c',
)
