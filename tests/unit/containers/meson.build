foreach name : ['cgroup_names', 'runtimes']
  unit_tests += {'name': name, 'sources': files('test_' + name + '.c'), 'dependencies': [daemon_dep]}
endforeach
