# NAME.bpf.c gives the skeleton "daemon/bpf/NAME.skel.h", which defines `struct NAME_bpf`.
bpf_objects = ['abi_witness', 'incidents', 'sched']

multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
libbpf = dependency('libbpf', version: '>=1.0')
bpftool = find_program('bpftool', dirs: ['/usr/sbin'], native: true)

# From clang 20 the default is -mcpu=v3, whose atomic operations Linux 5.10 refuses.
bpf_compiler = [
  find_program('clang', native: true).full_path(),
  '-target', host_machine.endian() == 'little' ? 'bpfel' : 'bpfeb', '-mcpu=v2',
  '-std=gnu11', '-O2', '-g', '-Wall', get_option('werror') ? '-Werror' : '-Wno-error',
  '-ffile-prefix-map=' + meson.project_source_root() + '/=',
  '-fdebug-compilation-dir=.',
  '-I', meson.project_source_root(),
  '-idirafter', libbpf.get_variable('includedir'),
  '-idirafter', '/usr/include' / multiarch,
  '-idirafter', '/usr' / multiarch / 'include',
]

foreach name : bpf_objects
  compiled = custom_target(
    input: name + '.bpf.c',
    output: name + '.debug.o',
    depfile: name + '.debug.d',
    command: [bpf_compiler, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
  # Linking drops the DWARF, and keeps the BTF.
  linked = custom_target(
    input: compiled,
    output: name + '.bpf.o',
    command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
  )
  daemon_headers += custom_target(
    input: linked,
    output: name + '.skel.h',
    command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', name + '_bpf'],
    capture: true,
  )
endforeach

daemon_sources += files(
  'abi_witness.c',
  'kernel_facts.c',
  'long_waits.c',
  'refusal.c',
  'sched_object.c',
  'task_set.c',
)
daemon_libraries += libbpf
