install_man('tracedd.8', 'tracedd.conf.5')
install_data(
  'tracectl.bash',
  rename: 'tracectl',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)

# A cross build cannot ask tracectl for its commands, and leaves that section out.
custom_target(
  'tracectl.1',
  input: ['from_help.py', 'tracectl.1.in'],
  output: 'tracectl.1',
  command: [python, '@INPUT@', meson.can_run_host_binaries() ? tracectl : []],
  capture: true,
  install: true,
  install_dir: get_option('mandir') / 'man1',
)
