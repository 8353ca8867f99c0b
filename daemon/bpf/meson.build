# bpf_embed.process('NAME.bpf.c') compiles a CO-RE program and gives a C file that defines
# `const struct bpf_image NAME_bpf`.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
libbpf = dependency('libbpf', version: '>=1.0')

bpf_embed = generator(
  python,
  output: '@BASENAME@.image.c',
  depfile: '@BASENAME@.image.d',
  arguments: [
    meson.current_source_dir() / 'embed.py',
    '@INPUT@',
    '@OUTPUT@',
    '@DEPFILE@',
    find_program('clang').full_path(),
    '-target', host_machine.endian() == 'little' ? 'bpfel' : 'bpfeb',
    '-std=gnu11', '-O2', '-g', '-Wall', get_option('werror') ? '-Werror' : '-Wno-error',
    '-ffile-prefix-map=' + meson.project_source_root() + '/=',
    '-fdebug-compilation-dir=.',
    '-I', meson.project_source_root(),
    '-idirafter', libbpf.get_variable('includedir'),
    '-idirafter', '/usr/include' / multiarch,
  ],
)

daemon_sources += files('module.c')
daemon_libraries += libbpf
