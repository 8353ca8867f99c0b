# For the end-to-end tests: see tests/lib/synthetic.py.
executable('make_trace', 'make_trace.c', dependencies: common_dep)
