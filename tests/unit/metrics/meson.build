unit_tests += {'name': 'metrics', 'sources': files('test_metrics.c'), 'dependencies': [daemon_dep]}
