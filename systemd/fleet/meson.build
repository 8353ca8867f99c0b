upload_sandbox = import('fs').read('upload-sandbox.conf')
foreach unit : ['tracedd-upload.service', 'tracedd-upload@.service']
  configure_file(
    input: unit + '.in',
    output: unit,
    configuration: systemd_unit_paths + {'sandbox': upload_sandbox},
    install_dir: systemd_unit_dir,
  )
endforeach
install_data('tracedd-metrics.socket', install_dir: systemd_unit_dir)
install_subdir(meson.project_source_root() / 'deploy/fleet', install_dir: get_option('datadir') / 'tracedd')
install_data('alerts.yml', install_dir: get_option('datadir') / 'tracedd')
