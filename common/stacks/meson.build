common_sources += files('stack_reader.c', 'stack_set.c', 'stack_writer.c', 'wait_object.c')
