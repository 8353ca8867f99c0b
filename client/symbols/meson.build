client_sources += files(
  'asker.c',
  'binary.c',
  'binary_search.c',
  'borrower.c',
  'debug_info.c',
  'go_module.c',
  'go_table.c',
  'jit_dump.c',
  'jit_map.c',
  'jit_names.c',
  'mini_debug_info.c',
  'name_book.c',
  'place.c',
  'stack_namer.c',
  'symbolizer.c',
)
client_libraries += [
  dependency('libdw'),
  dependency('liblzma'),
  # It brings libcurl with it, so it is loaded only when --debuginfod is given.
  dependency('libdebuginfod').partial_dependency(compile_args: true, includes: true),
  dependency('dl'),
  cc.find_library('iberty'),
]
