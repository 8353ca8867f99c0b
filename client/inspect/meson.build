client_sources += files(
  '../commands/scope.c',
  'census.c',
  'event_namer.c',
  'event_printer.c',
  'event_selection.c',
  'firings.c',
  'info.c',
  'print.c',
  'tail.c',
)
