daemon_sources += files('helper_process.c', 'unwinder.c')

# The daemon finds its helper relative to itself, so that an installed tree may be moved.
unwind_helper_dir = get_option('libexecdir') / 'tracedd'
unwind_paths = configuration_data()
unwind_paths.set_quoted(
  'UNWIND_HELPER_FROM_BINDIR',
  run_command(
    python, '-c', 'import os, sys; print(os.path.relpath(*sys.argv[1:]))',
    get_option('prefix') / unwind_helper_dir, get_option('prefix') / get_option('bindir'),
    check: true,
  ).stdout().strip(),
)
configure_file(output: 'paths.h', configuration: unwind_paths)
