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

foreach name : ['fields', 'pages', 'perfetto_ftrace', 'sched', 'wire']
  unit_tests += {
    'name': 'ftrace_' + name,
    'sources': files('test_@0@.c'.format(name)),
    'dependencies': [ftrace_rig],
  }
endforeach

wraps = '-Wl,--wrap=malloc,--wrap=calloc,--wrap=reallocarray,--wrap=transcoder_feed'
unit_tests += {
  'name': 'ftrace_memory',
  'sources': files('test_memory.c'),
  'dependencies': [ftrace_rig, declare_dependency(link_args: wraps)],
}

# libtraceevent is the judge of what a record says.
unit_tests += {
  'name': 'ftrace_formats',
  'sources': files('test_formats.c'),
  'dependencies': [ftrace_rig, dependency('libtraceevent', include_type: 'system')],
}

# For tests/e2e/test_encoding.py.
executable('write_sample', 'write_sample.c', dependencies: ftrace_rig)
unit_tests += {'name': 'abi_history', 'sources': files('test_abi_history.c'), 'dependencies': [common_dep]}
