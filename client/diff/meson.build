client_sources += files('changes.c', 'time_use.c')
