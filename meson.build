project(
  'tracedd',
  'c',
  version: '0.2.0',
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

# The oldest releases that have all that the code calls. The README repeats them.
minimum = {
  'glibc': '2.36', # fsopen()
  'libbpf': '1.1',
  'libdw': '0.171', # dwarf_get_units()
  'libsystemd': '248', # sd_event_source_set_ratelimit()
  'liburing': '2.3', # IORING_SETUP_DEFER_TASKRUN
  'libzstd': '1.4', # ZSTD_compress2()
}
foreach name, version : minimum
  if name == 'glibc'
    found = []
    foreach macro : ['__GLIBC__', '__GLIBC_MINOR__']
      found += cc.get_define(macro, prefix: '#include <features.h>')
    endforeach
    found = '.'.join(found)
    if found == '.' or not found.version_compare('>=' + version)
      error('tracedd needs glibc @0@ or later, and found @1@'.format(
        version,
        found == '.' ? 'another C library' : found,
      ))
    endif
  else
    dependency(name, version: '>=' + version)
  endif
endforeach

# Includes are spelled from the top of the tree, for generated headers too.
top = include_directories('.')

json_dep = dependency('json-c')

# Each folder adds its files, and the libraries that only it needs, to these lists.
common_sources = []
common_libraries = [
  dependency('libdeflate'),
  dependency('libprotobuf-c'),
  dependency('libsystemd'),
  dependency('libzstd'),
  dependency('threads'),
  dependency('zlib'),
  cc.find_library('m'),
]
daemon_sources = []
daemon_headers = []
daemon_libraries = [dependency('liburing')]
client_sources = []
client_libraries = []

subdir('protos/ftrace')
subdir('common/base')
subdir('common/chunk')
subdir('common/containers')
subdir('common/control')
subdir('common/ftrace')
subdir('common/kernel')
subdir('common/trace')
subdir('common/stacks')
subdir('common/spans')
subdir('common/elf')
subdir('common/perf')
subdir('common/host')
subdir('daemon')
subdir('daemon/core')
subdir('daemon/jobs')
subdir('daemon/source')
subdir('daemon/config')
subdir('daemon/control')
subdir('daemon/drain')
subdir('daemon/ftrace')
subdir('daemon/session')
subdir('daemon/store')
subdir('daemon/output')
subdir('daemon/tasks')
subdir('daemon/counters')
subdir('daemon/probes')
subdir('daemon/bpf')
subdir('daemon/scheduler')
subdir('daemon/perf')
subdir('daemon/unwind')
subdir('daemon/spans')
subdir('daemon/stalls')
subdir('daemon/cgroups')
subdir('daemon/containers')
subdir('daemon/naming')
subdir('daemon/notice')
subdir('daemon/stall_log')
subdir('daemon/usage')
subdir('daemon/triggers')
subdir('daemon/metrics')
subdir('client/base')
subdir('client/symbols')
subdir('client/model')
subdir('client/explain')
subdir('client/stalls')
subdir('client/diff')
subdir('client/upload')
subdir('client/reports')
subdir('client/events')
subdir('client/import')
subdir('client/export')
subdir('client/html')
subdir('client/commands')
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

daemon_dep = declare_dependency(
  link_with: static_library(
    'daemon',
    daemon_sources,
    daemon_headers,
    dependencies: [common_dep, daemon_libraries],
  ),
  sources: daemon_headers,
  dependencies: [common_dep, daemon_libraries],
)
client_dep = declare_dependency(
  link_with: static_library('client', client_sources, dependencies: [common_dep, client_libraries]),
  dependencies: [common_dep, client_libraries],
)

tracedd = executable('tracedd', 'daemon/main.c', dependencies: daemon_dep, install: true)
tracectl = executable('tracectl', 'client/main.c', dependencies: client_dep, install: true)

subdir('daemon/unwind/helper')
subdir('systemd')
subdir('systemd/fleet')
subdir('docs/man')

# The guest tests use it from a build without the other tests.
subdir('tests/faults')
if get_option('tests')
  subdir('tests')
endif
