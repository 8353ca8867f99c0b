# `schemas.py add` rewrites the list, which makes Meson look again.
archive_files = []
foreach name : fs.read('archive/kernels').split()
  archive_files += files('archive' / name)
endforeach

ftrace_schemas = custom_target(
  'ftrace_schemas',
  input: 'schemas.py',
  output: ['ftrace.proto', 'schema_table.c'],
  depend_files: ['tags.txt', 'bundle.proto.in', archive_files],
  command: [python, '@INPUT@', 'generate', '@OUTPUT@'],
)
common_sources += ftrace_schemas[1]
