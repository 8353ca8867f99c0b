executable('replay', 'replay.c', 'replay_scale.c', 'recording.c', dependencies: daemon_dep)
