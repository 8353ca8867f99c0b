foreach name : ['drain', 'task_tracker', 'event_set', 'store']
  unit_tests += {
    'name': 'daemon_' + name,
    'sources': files('test_' + name + '.c'),
    'dependencies': [daemon_dep],
  }
endforeach
