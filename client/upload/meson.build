client_sources += files('batch.c', 'log_pieces.c', 'progress.c', 'saved_traces.c')
