daemon_sources += files(
  'adopt.c',
  'cgroup_follower.c',
  'chunk_queue.c',
  'cut.c',
  'ending.c',
  'policy.c',
  'rotation.c',
  'session.c',
  'sources.c',
  'state.c',
  'status.c',
  'sync.c',
)
