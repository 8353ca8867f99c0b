foreach name : ['drain', 'event_layout', 'event_set', 'jobs', 'session', 'spool', 'store', 'task_filter', 'task_tracker']
  unit_tests += {
    'name': 'daemon_' + name,
    'sources': files('test_' + name + '.c'),
    'dependencies': [daemon_dep],
  }
endforeach
