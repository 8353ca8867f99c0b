client_sources += files(
  'export.c',
  'folded.c',
  'functions.c',
  'pprof.c',
  'report.c',
  'symbolize.c',
  'tally.c',
)
