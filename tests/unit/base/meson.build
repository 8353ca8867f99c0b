unit_tests += {'name': 'base', 'sources': files('test_base.c'), 'dependencies': [common_dep]}
