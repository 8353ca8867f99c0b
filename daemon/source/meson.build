daemon_sources += files('bpf_follower.c', 'context.c', 'event_set.c', 'source.c')
