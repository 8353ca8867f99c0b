common_sources += files('build_id.c', 'elf_file.c', 'segments.c', 'symbol_table.c')
common_libraries += dependency('libelf')
