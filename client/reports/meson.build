client_sources += files(
  'clues.c',
  'commands.c',
  'explanation.c',
  'explanation_cpu.c',
  'explanation_output.c',
  'holders.c',
  'io.c',
  'irq.c',
  'layout.c',
  'memory.c',
  'pair_stats.c',
  'sched.c',
  'spans.c',
  'stall.c',
  'summary.c',
  'syscalls.c',
)
client_commands += ['report', 'why']
