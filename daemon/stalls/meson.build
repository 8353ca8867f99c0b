daemon_sources += files(
  'cgroup_readings.c',
  'disk_readings.c',
  'evidence_chunk.c',
  'incidents.c',
  'softirq_readings.c',
  'stalls_source.c',
)
