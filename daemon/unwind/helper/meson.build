unwind_walk_dep = declare_dependency(
  link_with: static_library('walk', 'cfi.c', 'walk.c', dependencies: [common_dep, dependency('libdw')]),
  dependencies: [common_dep, dependency('libdw')],
)

executable(
  'tracedd-unwind',
  'main.c',
  dependencies: unwind_walk_dep,
  install: true,
  install_dir: unwind_helper_dir,
)
