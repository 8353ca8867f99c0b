# The daemon, with every call in calls.inc able to fail: see faults.c and e2e/test_faults.py.
wraps = []
foreach line : fs.read('calls.inc').strip().split('\n')
  wraps += '-Wl,--wrap=' + line.split('(')[1].split(')')[0].split(',')[0]
endforeach

executable(
  'tracedd-faults',
  'faults.c',
  meson.project_source_root() / 'daemon/main.c',
  build_by_default: get_option('tests'),
  link_args: wraps,
  dependencies: daemon_dep,
)
