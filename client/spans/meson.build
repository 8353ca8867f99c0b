client_sources += files('mark.c', 'span_list.c')
client_commands += ['mark']
install_headers('../../include/tracedd.h')
