unit_tests += {'name': 'symbols', 'sources': files('test_symbols.c'), 'dependencies': [client_dep]}
unit_tests += {'name': 'go_table', 'sources': files('test_go_table.c'), 'dependencies': [client_dep]}
unit_tests += {
  'name': 'generated_code',
  'sources': files('test_generated_code.c'),
  'dependencies': [client_dep],
}
