client_sources += files('mark.c', 'span_list.c')
install_headers('../../include/tracedd.h')
