proto_names = [
  'catalog',
  'control',
  'file',
  'perfetto',
  'pprof',
  'records',
  'session',
  'stacks',
  'stalls',
  'state',
]

proto_files = []
proto_outputs = []
foreach name : proto_names
  proto_files += files(name + '.proto')
  proto_outputs += [name + '.pb-c.c', name + '.pb-c.h']
endforeach

proto_code = custom_target(
  'protos',
  input: proto_files,
  output: proto_outputs,
  command: [
    find_program('protoc-c'),
    '--proto_path=@SOURCE_ROOT@',
    '--c_out=@BUILD_ROOT@',
    '@INPUT@',
  ],
)

proto_sources = []
proto_headers = []
foreach i : range(proto_names.length())
  proto_sources += proto_code[2 * i]
  proto_headers += proto_code[2 * i + 1]
endforeach
