"""Names come only from the binary that was recorded."""

import contextlib
import functools
import gzip
import http.server
import os
import random
import re
import shutil
import subprocess
import threading

import pytest

from lib import trace_processor
from lib.native import Tracectl
from lib.process import run, wait_for
from lib.stacks import build_id, folded, parse_folded, share_in_call_tree, weight_with

pytestmark = pytest.mark.usefixtures("root")

V2 = "-DSPIN=wrong_name"
LONG_ID = "ab" * 20
PROGRAMS = {
    "app": (),
    "lld": ("-fuse-ld=lld",),
    "id8": ("-Wl,--build-id=0x" + LONG_ID[:16],),
    "id16": ("-Wl,--build-id=0x" + LONG_ID[:32],),
    "id20": ("-Wl,--build-id=0x" + LONG_ID,),
    "id32": ("-Wl,--build-id=0x" + "ab" * 32,),
    "no-id": ("-Wl,--build-id=none",),
    "cxx": ("-DSPIN=_ZN4shop4CartIiE5totalEl",),
    "rust": ("-DSPIN=_ZN4shop4cart5total17h0123456789abcdefE",),
    "rust-v0": ("-DSPIN=_RNvNtCs1234_4shop4cart5total",),
}


class Recording:
    """One trace of all of PROGRAMS. Each test starts with none of them at its recorded path."""

    def __init__(self, folder, workload):
        self.bin = folder / "bin"
        self.originals = folder / "originals"
        self.trace = folder / "t.pftrace"
        self.bin.mkdir()
        for name, flags in PROGRAMS.items():
            shutil.copy(workload("call_tree", *flags), self.bin / name)
        Tracectl(folder)("record", "--only", "--preset", "none", "--sample", 1999, "-o", self.trace,
                         "--", "sh", "-c", "; ".join(f"bin/{name} 0.05" for name in PROGRAMS))
        self.bin.rename(self.originals)

    def install(self, name, source=None):
        self.bin.mkdir(exist_ok=True)
        return shutil.copy2(source or self.originals / name, self.bin / name)


@pytest.fixture(scope="module")
def recorded(root, tmp_path_factory, workload):
    return Recording(tmp_path_factory.mktemp("symbols"), workload)


@pytest.fixture
def recording(recorded):
    shutil.rmtree(recorded.bin, ignore_errors=True)
    return recorded


def stacks_of(tracectl, recording, name, *arguments, **options):
    """The program's folded stacks, and the warnings."""
    result = tracectl("export", recording.trace, "--format", "folded", "--comm", name, "-o", "-",
                      *arguments, **options)
    return parse_folded(result.stdout), result.stderr


def is_named(stacks):
    return share_in_call_tree(stacks) > 0.7


def test_another_version_at_the_same_path_is_never_used(tracectl, workload, recording):
    recording.install("app", workload("call_tree", V2))
    stacks, warnings = stacks_of(tracectl, recording, "app")
    recorded_id = build_id(recording.originals / "app")
    [warning] = warnings.splitlines()
    for part in str(recording.bin / "app"), recorded_id, build_id(recording.bin / "app"):
        assert part in warning
    assert weight_with(stacks, "wrong_name") == weight_with(stacks, "main") == 0
    assert re.search(rf";{recorded_id}\+0x[0-9a-f]+", stacks.most_common(1)[0][0])

    stacks, warnings = stacks_of(tracectl, recording, "app", "--symbols", recording.originals)
    assert is_named(stacks) and not warnings


@pytest.mark.parametrize("name, other", [("id8", "id16"), ("id16", "id20"), ("id20", "id16"),
                                         ("id32", "id20")])
def test_build_ids_are_compared_at_full_length(tracectl, recording, name, other):
    recording.install(name)
    stacks, warnings = stacks_of(tracectl, recording, name)
    assert is_named(stacks) and not warnings
    recording.install(name, recording.originals / other)
    stacks, warnings = stacks_of(tracectl, recording, name)
    assert weight_with(stacks, "spin") == 0 and "is not the binary that was recorded" in warnings


def test_without_a_build_id_size_and_mtime_decide(tracectl, recording):
    path = recording.install("no-id")
    stacks, warnings = stacks_of(tracectl, recording, "no-id")
    assert is_named(stacks) and "weaker check" in warnings
    os.utime(path)
    stacks, warnings = stacks_of(tracectl, recording, "no-id")
    assert weight_with(stacks, "spin") == 0 and "size or mtime differs" in warnings


@pytest.mark.parametrize("name", ["app", "lld"])
def test_a_separate_debug_file_serves_with_or_without_the_binary(tracectl, recording, tmp_path,
                                                                 name):
    (tmp_path / "a/b").mkdir(parents=True)
    run("objcopy", "--only-keep-debug", recording.originals / name, tmp_path / "a/b/any.debug")
    assert is_named(stacks_of(tracectl, recording, name, "--symbols", tmp_path / "a")[0])

    run("strip", recording.install(name))
    stacks, warnings = stacks_of(tracectl, recording, name)
    assert f";{name}+0x" in stacks.most_common(1)[0][0] and not warnings
    assert is_named(stacks_of(tracectl, recording, name, "--symbols", tmp_path / "a")[0])


@pytest.mark.parametrize("name, function", [("cxx", "shop::Cart<int>::total"),
                                            ("rust", "shop::cart::total"),
                                            ("rust-v0", "shop::cart::total")])
def test_names_are_demangled(tracectl, recording, name, function):
    recording.install(name)
    assert weight_with(stacks_of(tracectl, recording, name)[0], f"left;{function}") > 0


@contextlib.contextmanager
def file_server(folder, requests):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_debuginfod_is_asked_only_on_request(tracectl, recording, tmp_path):
    served = tmp_path / "served/buildid" / build_id(recording.originals / "app")
    served.mkdir(parents=True)
    shutil.copy(recording.originals / "app", served / "debuginfo")
    requests = []
    with file_server(tmp_path / "served", requests) as url:
        env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
               "no_proxy": "127.0.0.1"}
        assert not is_named(stacks_of(tracectl, recording, "app", env=env)[0])
        assert not requests
        assert is_named(stacks_of(tracectl, recording, "app", "--debuginfod", env=env)[0])


def test_a_symbolized_trace_needs_no_binaries(tracectl, recording):
    expected = folded(tracectl, recording.trace, "--symbols", recording.originals)
    tracectl("symbolize", recording.trace, "--symbols", recording.originals, "-o", "named.pftrace")
    named = folded(tracectl, "named.pftrace")
    path = "right;inlined;spin"
    assert weight_with(named, path) == weight_with(expected, path) > 0
    assert sum(named.values()) == sum(expected.values())

    tracectl("cut", "named.pftrace", "--from", "+0.02s", "--to=-0.02s", "-o", "part.pftrace")
    for trace in "named.pftrace", "part.pftrace":
        trace_processor.assert_clean(tracectl.cwd / trace)
    assert trace_processor.scalar(tracectl.cwd / "named.pftrace", """
        select count(*) from perf_sample s
        join stack_profile_callsite c on s.callsite_id = c.id
        join stack_profile_frame f on c.frame_id = f.id
        where f.name = 'spin'""") == sum(n for s, n in named.items() if s.endswith(";spin"))


def test_results_are_the_same_for_any_number_of_threads(tracectl, recording):
    # Each piece becomes a chunk of its own.
    pieces = []
    for i in range(6):
        pieces.append(f"{i}.pftrace")
        tracectl("cut", recording.trace, "--from", f"+{i * 70}ms", "--to", f"+{(i + 1) * 70}ms",
                 "-o", pieces[-1])
    tracectl("merge", *pieces, "-o", "joined.pftrace")
    outputs = {tracectl("report", "profile", "joined.pftrace", "--json", "--by", "process", "-j", n,
                        "--symbols", recording.originals).stdout for n in (1, 2, 5)}
    assert len(outputs) == 1 and '"spin"' in outputs.pop()


def test_pprof_reads_the_export(tracectl, recording, tmp_path):
    recording.install("app")
    tracectl("export", recording.trace, "--format", "pprof", "--comm", "app", "-o", "cpu.pb.gz")
    assert b"inlined" in gzip.decompress((tmp_path / "cpu.pb.gz").read_bytes())
    if not shutil.which("go"):
        pytest.skip("pprof comes with Go, which is not installed")
    top = run("go", "tool", "pprof", "-top", "-nodefraction=0", "-sample_index=samples",
              tmp_path / "cpu.pb.gz", env=os.environ | {"HOME": str(tmp_path)}).stdout
    stacks, _ = stacks_of(tracectl, recording, "app")
    for function, shown in ("left", "left"), ("inlined", r"inlined \(inline\)"):
        cumulative = re.search(rf"(\d+) +[\d.]+% +{shown}$", top, re.M)
        assert int(cumulative[1]) == weight_with(stacks, function), top


def damage(original, seed, keep):
    """Overwrites bytes, or cuts the file short, but spares the first `keep` bytes."""
    generator = random.Random(seed)
    damaged = bytearray(original)
    for _ in range(generator.choice([3, 30, 300])):
        damaged[generator.randrange(keep, len(damaged))] = generator.choice([0, 1, 0x7f, 0xff])
    return damaged[:generator.randrange(keep, len(damaged))] if seed % 5 == 0 else damaged


def test_a_damaged_binary_or_a_fifo_harms_no_report(tracectl, recording):
    path = recording.install("app")
    original = path.read_bytes()
    n_samples = sum(stacks_of(tracectl, recording, "app")[0].values())
    for seed in range(10):
        path.write_bytes(damage(original, seed, keep=1024))
        assert sum(stacks_of(tracectl, recording, "app")[0].values()) == n_samples
    path.unlink()
    os.mkfifo(path)
    assert "cannot read" in stacks_of(tracectl, recording, "app")[1]


def test_damaged_unwind_tables_harm_no_other_program(tracectl, workload, tmp_path):
    program = workload("call_tree", "-fomit-frame-pointer")
    sections = run("readelf", "-SW", program).stdout
    generator = random.Random(1)
    for i in range(4):
        damaged = bytearray(program.read_bytes())
        for offset, size in re.findall(r"\.eh_frame\w* +\w+ +\w+ (\w+) (\w+)", sections):
            for _ in range(4 ** i):
                at = int(offset, 16) + generator.randrange(int(size, 16))
                damaged[at] = generator.randrange(256)
        (tmp_path / f"bad{i}").write_bytes(damaged)
        (tmp_path / f"bad{i}").chmod(0o755)
    tracectl("record", "--only", "--preset", "none", "--sample", 1999, "--stacks", "dwarf", "-o",
             "t.pftrace", "--", "sh", "-c", f"for p in ./bad?; do $p 0.03; done; {program} 0.2")
    assert share_in_call_tree(folded(tracectl, "t.pftrace", "--comm", "call_tree"), "_start") > 0.9
    assert weight_with(folded(tracectl, "t.pftrace", "--comm", "bad*"), "spin") > 0


def test_a_binary_replaced_while_it_runs_keeps_its_id_and_is_kept(daemon, workload, tmp_path):
    tracectl, path = daemon.tracectl, tmp_path / "app"
    shutil.copy(workload("call_tree", "-fomit-frame-pointer"), path)
    kept = daemon.state_dir / ".binaries" / build_id(path)
    with subprocess.Popen([path, "60"]) as process:
        try:
            os.replace(shutil.copy(workload("call_tree", V2), tmp_path / "new"), path)
            tracectl("start", "plain", "--pid", process.pid, "--preset", "none", "--sample", 999)
            wait_for(lambda: tracectl.json("snapshot", "plain", "-o", "plain.pftrace")["samples"])
            report = Tracectl(tmp_path)("report", "profile", "plain.pftrace")
            assert "wrong_name" not in report.stdout and kept.name in report.stderr
            asked = tracectl("report", "profile", "plain.pftrace")
            assert "spin" in asked.stdout and "wrong_name" not in asked.stdout + asked.stderr
            assert not kept.parent.exists()

            tracectl("start", "kept", "--pid", process.pid, "--preset", "none", "--sample", 999,
                     "--stacks", "dwarf", "--keep-binaries")
            wait_for(lambda: tracectl.json("snapshot", "kept", "-o", "k.pftrace")["samples"] > 50)
        finally:
            process.kill()
    wait_for(kept.exists, "the copy")
    assert share_in_call_tree(folded(tracectl, "k.pftrace"), "_start") > 0.5


def test_a_private_daemon_keeps_binaries_in_the_users_cache(tracectl, workload, tmp_path):
    path = shutil.copy(workload("call_tree"), tmp_path / "app")
    kept = tmp_path / "new/cache/tracedd/.binaries" / build_id(path)
    result = tracectl("record", "--only", "--preset", "none", "--sample", 999, "--keep-binaries",
                      "-o", "t.pftrace", "--", path, 0.1,
                      env={"XDG_CACHE_HOME": str(tmp_path / "new/cache")})
    assert "warning" not in result.stderr and kept.exists()
    path.unlink()
    assert is_named(folded(tracectl, "t.pftrace"))


def test_a_build_with_the_same_id_but_other_code_is_never_used(tracectl, workload, recording):
    recording.install("id20", workload("call_tree", V2, "-O0", *PROGRAMS["id20"]))
    stacks, warnings = stacks_of(tracectl, recording, "id20")
    assert weight_with(stacks, "wrong_name") == weight_with(stacks, "main") == 0
    assert "the same build id" in warnings

    stacks, warnings = stacks_of(tracectl, recording, "id20", "--symbols", recording.originals)
    assert is_named(stacks) and not warnings


def test_the_size_of_a_mapping_alone_can_refute_a_file(daemon, workload, tmp_path):
    """The preset opens no file that the kernel has identified. The daemon is asked too."""
    tracectl = daemon.tracectl
    path = shutil.copy(workload("moved_code", *PROGRAMS["id20"]), tmp_path / "app")
    tracectl("record", "--only", "--preset", "stalls", "-o", "t.pftrace", "--",
             path, "swapped", 0.4)
    assert weight_with(folded(tracectl, "t.pftrace"), "count") > 0
    shutil.copy(workload("call_tree", *PROGRAMS["id20"]), path)
    assert "the same build id" in tracectl("report", "profile", "t.pftrace").stderr


@pytest.mark.parametrize("how, flags, stacks", [
    ("copied", (), "dwarf"), ("copied", ("-fuse-ld=lld",), "fp"),
    ("swapped", ("-no-pie", "-Wl,--build-id=none"), "fp"), ("moved", (), "fp"),
    ("patched", (), "fp")])
def test_moved_code_keeps_its_names_unless_it_differs(daemon, workload, how, flags, stacks):
    tracectl, program = daemon.tracectl, workload("moved_code", *flags)
    options = ("--preset", "none", "--sample", 999, "--stacks", stacks)
    tracectl("record", "--only", *options, "-o", "seen.pftrace", "--", program, how, 0.4)
    with subprocess.Popen([program, how, "60"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            tracectl("start", "late", "--pid", process.pid, *options)
            wait_for(lambda: tracectl.json("snapshot", "late", "-o", "old.pftrace")["samples"] > 50)
        finally:
            process.kill()

    for trace in "seen.pftrace", "old.pftrace":
        found = folded(tracectl, trace)
        named = weight_with(found, "main;count" if stacks == "dwarf" else "count")
        assert named == 0 if how == "patched" else named > 0.7 * sum(found.values())
