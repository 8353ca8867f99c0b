common_sources += files(
  'cgroup_scope.c',
  'event_pattern.c',
  'frame.c',
  'rule.c',
  'session_check.c',
  'session_options.c',
)
