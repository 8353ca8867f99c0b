# Each fuzz_NAME.c is a test that replays corpus/NAME/, or with -Dfuzz=true a libFuzzer program.
# After adding one, run "meson setup --reconfigure" on an existing build folder.
if get_option('fuzz') and '-fsanitize=fuzzer-no-link' not in get_option('c_args')
  error('-Dfuzz=true needs clang and -Dc_args=-fsanitize=fuzzer-no-link; "./dev fuzz" sets them')
endif

fuzz_sources = run_command(
  'find', meson.current_source_dir(), '-maxdepth', '1', '-name', 'fuzz_*.c', '-printf', '%f\n',
  check: true,
).stdout().split()

foreach source : fuzz_sources
  name = fs.stem(source)
  program = executable(
    name,
    source,
    get_option('fuzz') ? [] : 'replay.c',
    c_args: '-Wno-missing-prototypes',
    link_args: get_option('fuzz') ? '-fsanitize=fuzzer' : [],
    dependencies: [client_dep, daemon_dep, common_dep],
  )
  if not get_option('fuzz')
    seeds = meson.current_source_dir() / 'corpus' / name.substring(5) / '*'
    test(name, program, args: seeds, env: test_env, suite: 'fuzz', timeout: 300)
  endif
endforeach
