common_sources += files('span.c', 'span_packets.c')
