unit_tests += [
  {'name': 'trigger_rules', 'sources': files('test_rules.c'), 'dependencies': [daemon_dep]},
  {'name': 'save_limiter', 'sources': files('test_save_limiter.c'), 'dependencies': [daemon_dep]},
  {'name': 'noticing', 'sources': files('test_noticing.c'), 'dependencies': [daemon_dep]},
]
