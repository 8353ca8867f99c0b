unit_tests += {'name': 'spans', 'sources': files('test_spans.c'), 'dependencies': [daemon_dep]}
