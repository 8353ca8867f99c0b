client_libraries += dependency('libelf')
client_sources += files('uprobe_binaries.c')
