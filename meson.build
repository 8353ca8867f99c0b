project(
  'tracedd',
  'c',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'prefix=/usr'],
)

fs = import('fs')
cc = meson.get_compiler('c')
python = find_program('python3')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DTRACEDD_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
    '-Wno-format-truncation',
    '-Wno-missing-field-initializers',
    '-Wno-unused-parameter',
  ),
  language: 'c',
)

# Includes are spelled from the top of the tree, for generated headers too.
top = include_directories('.')

# Each folder adds its files, and the libraries that only it needs, to these lists.
proto_names = []
common_sources = []
common_libraries = [
  dependency('libprotobuf-c'),
  dependency('libsystemd'),
  dependency('libzstd'),
  dependency('threads'),
  dependency('zlib'),
  cc.find_library('m'),
]
daemon_sources = []
daemon_libraries = [dependency('liburing')]
session_parts = []
daemon_services = []
client_sources = []
client_libraries = []
client_commands = []

foreach folder : [
  'protos/ftrace',
  'common/base', 'common/control', 'common/ftrace', 'common/kernel', 'common/trace',
  'common/stacks', 'common/spans', 'common/elf', 'common/host',
  'daemon', 'daemon/config', 'daemon/control', 'daemon/drain', 'daemon/ftrace', 'daemon/session', 'daemon/store', 'daemon/output',
  'daemon/tasks', 'daemon/counters', 'daemon/probes', 'daemon/doctor', 'daemon/bpf', 'daemon/perf',
  'daemon/unwind', 'daemon/spans', 'daemon/cgroups', 'daemon/triggers', 'daemon/metrics',
  'client/commands', 'client/inspect', 'client/import', 'client/model', 'client/symbols',
  'client/profile', 'client/reports', 'client/html', 'client/export', 'client/spans',
]
  if fs.exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach
subdir('protos')

common_dep = declare_dependency(
  link_with: static_library(
    'common',
    common_sources,
    proto_sources,
    proto_headers,
    include_directories: top,
    dependencies: common_libraries,
  ),
  sources: proto_headers,
  include_directories: top,
  dependencies: common_libraries,
)

registry = configuration_data()
foreach name, items : {'SESSION_PARTS': session_parts, 'DAEMON_SERVICES': daemon_services, 'CLIENT_COMMANDS': client_commands}
  row = ''
  foreach item : items
    row += ' X(@0@)'.format(item)
  endforeach
  registry.set(name + '(X)', row)
endforeach
configure_file(output: 'registry.h', configuration: registry)

daemon_dep = declare_dependency(
  link_with: static_library('daemon', daemon_sources, dependencies: [common_dep, daemon_libraries]),
  dependencies: [common_dep, daemon_libraries],
)
client_dep = declare_dependency(
  link_with: static_library('client', client_sources, dependencies: [common_dep, client_libraries]),
  dependencies: [common_dep, client_libraries],
)

if fs.exists('daemon/main.c')
  tracedd = executable('tracedd', 'daemon/main.c', dependencies: daemon_dep, install: true)
endif
if fs.exists('client/main.c')
  tracectl = executable('tracectl', 'client/main.c', dependencies: client_dep, install: true)
endif

foreach folder : ['daemon/unwind/helper', 'systemd', 'systemd/fleet', 'docs/man']
  if fs.exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach

if get_option('tests')
  subdir('tests')
endif
