unit_tests += {'name': 'config', 'sources': files('test_config.c'), 'dependencies': [daemon_dep]}
