client_sources += files(
  'command.c',
  'command_line.c',
  'help.c',
  'output_file.c',
)
