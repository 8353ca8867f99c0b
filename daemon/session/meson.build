daemon_sources += files(
  'adopt.c',
  'cut.c',
  'ending.c',
  'inbox.c',
  'parts.c',
  'policy.c',
  'rotation.c',
  'session.c',
  'state.c',
  'status.c',
  'sync.c',
)
