unit_tests += {'name': 'perf_rings', 'sources': files('test_rings.c'), 'dependencies': [daemon_dep]}
unit_tests += {'name': 'perf_mappings', 'sources': files('test_mappings.c'), 'dependencies': [daemon_dep]}
unit_tests += {'name': 'perf_pmus', 'sources': files('test_pmus.c'), 'dependencies': [daemon_dep]}
unit_tests += {'name': 'perf_clock', 'sources': files('test_clock.c'), 'dependencies': [daemon_dep]}
unit_tests += {'name': 'perf_sleeps', 'sources': files('test_sleeps.c'), 'dependencies': [daemon_dep]}
