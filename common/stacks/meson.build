common_sources += files(
  'address_cipher.c',
  'jit_files.c',
  'runtime.c',
  'stack_reader.c',
  'stack_set.c',
  'stack_writer.c',
  'wait_object.c',
)
