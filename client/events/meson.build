client_sources += files(
  'census.c',
  'event_namer.c',
  'event_printer.c',
  'event_selection.c',
)
