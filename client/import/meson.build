client_libraries += dependency('libelf')
client_sources += files(
  'dat_file.c',
  'dat_input.c',
  'import.c',
  'replay.c',
  'task_discovery.c',
)
