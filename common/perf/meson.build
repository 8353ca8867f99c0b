common_sources += files('perf_record.c')
