daemon_sources += files(
  'endpoint.c',
  'health.c',
  'listener.c',
  'metrics.c',
  'unit_table.c',
  'unit_waits.c',
)
# endpoint.c loads the library itself, when it is needed.
daemon_libraries += [
  dependency('libmicrohttpd', version: '>=0.9.71').partial_dependency(compile_args: true),
  dependency('dl'),
]
