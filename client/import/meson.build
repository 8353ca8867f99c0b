client_libraries += dependency('libelf')
client_sources += files(
  'census.c',
  'dat_file.c',
  'dat_input.c',
  'import.c',
  'replay.c',
)
