cmocka = dependency('cmocka')

test_env = environment()
test_env.set('TRACEDD_SOURCE', meson.project_source_root())
test_env.set('TRACEDD_SHARED', meson.project_source_root() / get_option('shared_dir'))

# Each area adds rows of {'name', 'sources', 'dependencies'}.
unit_tests = []
subdir('unit/base')
subdir('unit/config')
subdir('unit/containers')
subdir('unit/control')
subdir('unit/daemon')
subdir('unit/ftrace')
subdir('unit/kernel')
subdir('unit/metrics')
subdir('unit/perf')
subdir('unit/reports')
subdir('unit/spans')
subdir('unit/symbols')
subdir('unit/trace')
subdir('unit/triggers')

foreach row : unit_tests
  name = 'test_' + row['name']
  program = executable(name, row['sources'], dependencies: [cmocka, row['dependencies']])
  test(name, program, env: test_env, suite: 'unit', timeout: 300)
endforeach

subdir('bench')
subdir('fuzz')
