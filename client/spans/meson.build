client_sources += files('span_list.c')
