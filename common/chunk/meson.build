common_sources += files('chunk.c', 'packet.c')
