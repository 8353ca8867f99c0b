install_data('tracedd-metrics.socket', 'tracedd-upload@.service', install_dir: systemd_unit_dir)
install_data('alerts.yml', install_dir: get_option('datadir') / 'tracedd')
