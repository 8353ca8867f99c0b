cmocka = dependency('cmocka')

test_env = environment()
test_env.set('TRACEDD_SOURCE', meson.project_source_root())
test_env.set('TRACEDD_SHARED', get_option('shared_dir') == '' ? meson.project_source_root() / '../shared' : get_option('shared_dir'))

# Each area adds rows of {'name', 'sources', 'dependencies'}.
unit_tests = []
foreach area : ['base', 'control', 'ftrace', 'kernel', 'trace', 'config', 'daemon', 'import', 'perf', 'symbols', 'reports', 'export', 'spans', 'triggers', 'metrics', 'probes']
  if fs.exists('unit' / area / 'meson.build')
    subdir('unit' / area)
  endif
endforeach

foreach row : unit_tests
  name = 'test_' + row['name']
  program = executable(name, row['sources'], dependencies: [cmocka, row['dependencies']])
  test(name, program, env: test_env, suite: 'unit', timeout: 300)
endforeach

foreach folder : ['fuzz', 'faults', 'bench', 'tools']
  if fs.exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach
