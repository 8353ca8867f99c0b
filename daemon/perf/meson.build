daemon_sources += files(
  'address_space.c',
  'binary_store.c',
  'mapping.c',
  'off_cpu.c',
  'open_chunk.c',
  'perf.c',
  'perf_events.c',
  'perf_ring.c',
  'processes.c',
  'record_queue.c',
  'resolver.c',
  'sample_event.c',
  'stack_targets.c',
  'stack_thread.c',
  'vdso.c',
)
daemon_sources += bpf_embed.process('off_cpu.bpf.c')
