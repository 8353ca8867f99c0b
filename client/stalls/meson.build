client_sources += files(
  'folding.c',
  'for_daemon.c',
  'listing.c',
  'log_reader.c',
  'row.c',
  'row_filter.c',
  'row_identity.c',
  'row_parser.c',
  'row_set.c',
  'sorter.c',
  'totals.c',
  'trace_rows.c',
  'usage_rows.c',
)
client_libraries += json_dep
