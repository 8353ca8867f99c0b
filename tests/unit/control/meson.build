unit_tests += {'name': 'frame', 'sources': files('test_frame.c'), 'dependencies': [common_dep]}
unit_tests += {'name': 'when', 'sources': files('test_when.c'), 'dependencies': [client_dep]}
unit_tests += {'name': 'moment', 'sources': files('test_moment.c'), 'dependencies': [client_dep]}
