common_libraries += dependency('libbpf')

common_sources += files(
  'bprint.c',
  'c_tokens.c',
  'enum_constants.c',
  'expression.c',
  'format.c',
  'kallsyms.c',
  'kernel_names.c',
  'meanings.c',
  'name_program.c',
  'printk_formats.c',
  'probe_definition.c',
  'socket_address.c',
  'syscalls.c',
  'value_names.c',
)

common_sources += custom_target(
  'syscall_list',
  output: 'syscall_list.h',
  command: [python, files('list-syscalls.py'), host_machine.cpu_family(), cc.cmd_array()],
  capture: true,
)
