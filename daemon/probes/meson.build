daemon_sources += files('function_graph.c', 'probes.c')
