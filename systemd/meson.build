# These folders follow the prefix: systemd searches both /usr/lib and /usr/local/lib.
systemd_unit_dir = 'lib/systemd/system'
systemd_unit_paths = {'bindir': get_option('prefix') / get_option('bindir')}

configure_file(
  input: 'tracedd.service.in',
  output: 'tracedd.service',
  configuration: systemd_unit_paths,
  install_dir: systemd_unit_dir,
)
install_data('sysusers.conf', rename: 'tracedd.conf', install_dir: 'lib/sysusers.d')
install_data('tmpfiles.conf', rename: 'tracedd.conf', install_dir: 'lib/tmpfiles.d')
meson.add_install_script('install-config', '/etc/tracedd')
