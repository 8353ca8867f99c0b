common_sources += files('span.c', 'span_message.c', 'span_packets.c')
