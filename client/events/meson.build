client_sources += files(
  'event_counts.c',
  'event_namer.c',
  'event_printer.c',
  'event_selection.c',
)
