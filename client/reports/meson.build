client_sources += files(
  'evidence.c',
  'functions.c',
  'io.c',
  'irq.c',
  'layout.c',
  'memory.c',
  'pair_stats.c',
  'sched.c',
  'spans.c',
  'stacks.c',
  'summary.c',
  'syscalls.c',
)
