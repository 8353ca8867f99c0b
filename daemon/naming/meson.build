daemon_sources += files(
  'confined_run.c',
  'held_files.c',
  'lender.c',
  'named_copy.c',
  'naming.c',
)
