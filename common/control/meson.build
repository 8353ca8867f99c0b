common_sources += files('frame.c')
