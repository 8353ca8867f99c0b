daemon_sources += files('scope.c')
