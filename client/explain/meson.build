client_sources += files(
  'explanation.c',
  'explanation_cpu.c',
  'explanation_output.c',
  'holders.c',
  'stall.c',
  'wait_context.c',
)
