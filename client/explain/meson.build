client_sources += files(
  'clues.c',
  'explanation.c',
  'explanation_cpu.c',
  'explanation_output.c',
  'holders.c',
  'stall.c',
)
