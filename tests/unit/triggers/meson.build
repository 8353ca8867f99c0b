unit_tests += [
  {'name': 'trigger_rules', 'sources': files('test_rules.c'), 'dependencies': [daemon_dep]},
  {'name': 'trigger_gate', 'sources': files('test_gate.c'), 'dependencies': [daemon_dep]},
]
