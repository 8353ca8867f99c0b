daemon_sources += files('cgroups.c', 'scope.c', 'tree.c')
