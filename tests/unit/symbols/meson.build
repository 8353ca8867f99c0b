unit_tests += {'name': 'symbols', 'sources': files('test_symbols.c'), 'dependencies': [client_dep]}
