ftrace_decoder = custom_target(
  'ftrace_decoder',
  input: ftrace_schemas[0],
  output: ['ftrace.pb-c.c', 'ftrace.pb-c.h'],
  command: [
    find_program('protoc-c'),
    '--proto_path=protos/ftrace',
    '--c_out=@OUTDIR@',
    '@INPUT@',
  ],
)

ftrace_rig = declare_dependency(
  link_with: static_library(
    'ftrace_rig',
    'rig.c',
    'scheduler.c',
    ftrace_decoder,
    dependencies: [common_dep, cmocka],
  ),
  sources: ftrace_decoder[1],
  dependencies: [common_dep, cmocka],
)

foreach name : ['fields', 'pages', 'sched']
  unit_tests += {
    'name': 'ftrace_' + name,
    'sources': files('test_@0@.c'.format(name)),
    'dependencies': [ftrace_rig],
  }
endforeach
