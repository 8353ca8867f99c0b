foreach name : ['kernel_symbols', 'value_names', 'probe_definition']
  unit_tests += {'name': name, 'sources': files('test_' + name + '.c'), 'dependencies': [common_dep]}
endforeach
