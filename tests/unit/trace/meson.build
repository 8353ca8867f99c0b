foreach name : ['chunk', 'task_table', 'trace_file']
  unit_tests += {'name': name, 'sources': files('test_' + name + '.c'), 'dependencies': [common_dep]}
endforeach

# For the end-to-end tests: see tests/lib/synthetic.py.
executable('make_trace', 'make_trace.c', dependencies: common_dep)
