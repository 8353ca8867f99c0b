unit_tests += {'name': 'model', 'sources': files('test_model.c'), 'dependencies': [client_dep]}

# For tests/e2e/test_reports.py and tests/bench/bench_reports.py.
executable('dump_model', 'dump_model.c', dependencies: client_dep)
executable('repeat_trace', 'repeat_trace.c', dependencies: client_dep)
