"""Programs without a symbol table: Go's, and those with MiniDebugInfo."""

import os
import shutil
import subprocess

import pytest

from lib.paths import BUILD, SOURCE
from lib.process import run
from lib.stacks import folded, weight_with

pytestmark = pytest.mark.usefixtures("root")

GO_COMMANDS = os.environ.get("TRACEDD_GO", "go").split()
# Go's flags, and its linker's.
GO_BUILDS = {
    "plain": ((), ""),
    "pie": (("-buildmode=pie",), ""),
    "external": ((), "-linkmode=external"),
    "external-pie": (("-buildmode=pie",), "-linkmode=external"),
    "lld-pie": (("-buildmode=pie",), "-linkmode=external -extldflags=-fuse-ld=lld"),
}


def build_go(path, flags=(), link_flags="", go=GO_COMMANDS[0]):
    env = {"GOCACHE": str(BUILD / "go-cache"), "HOME": str(path.parent), "CC": "gcc",
           "CGO_ENABLED": str(int("external" in link_flags))}
    run(go, "build", *flags, f"-ldflags=-s -w {link_flags}", "-o", path,
        SOURCE / "tests/workloads/hot_loop.go", env=os.environ | env, timeout=600)
    assert ".symtab" not in run("readelf", "-SW", path).stdout
    return path


def sample(tracectl, *command, options=()):
    tracectl("record", "--only", "--preset", "none", "--sample", 1999, *options, "-o", "t.pftrace",
             "--", *command)
    return "t.pftrace"


def share(stacks, path):
    return weight_with(stacks, path) / sum(stacks.values())


@pytest.mark.parametrize("go", GO_COMMANDS)
@pytest.mark.parametrize("build", GO_BUILDS)
def test_a_stripped_go_program_is_named_as_its_runtime_names_it(tracectl, tmp_path, go, build):
    program = build_go(tmp_path / "app", *GO_BUILDS[build], go=go)
    callers = [line.split() for line in reversed(run(program).stderr.splitlines())]
    assert [name for name, _ in callers][-3:] == ["main.serve", "main.outer", "main.(*cart).inner"]

    trace = sample(tracectl, program)
    expected = ";".join(name for name, _ in callers) + ";main.(*cart).spin"
    assert share(folded(tracectl, trace), expected) > 0.7

    tracectl("export", trace, "--format", "pprof", "-o", "cpu.pb.gz")
    listing = run("go", "tool", "pprof", "-symbolize=none", "-raw", tmp_path / "cpu.pb.gz",
                  env=os.environ | {"HOME": str(tmp_path)}).stdout
    for name, line in callers[-4:]:
        assert f"{name} {SOURCE}/tests/workloads/hot_loop.go:{line} " in listing


def test_a_go_build_id_identifies_a_copy_and_refuses_another_build(tracectl, tmp_path):
    program = build_go(tmp_path / "app")
    trace = sample(tracectl, program)
    (tmp_path / "copies").mkdir()
    shutil.copyfile(program, tmp_path / "copies/renamed")
    build_go(program, ("-gcflags=-l",))

    report = tracectl("report", "profile", trace)
    assert "main." not in report.stdout and "its build id is" in report.stderr
    report = tracectl("report", "profile", trace, "--symbols", "copies")
    assert "main.outer" in report.stdout and not report.stderr


@pytest.mark.parametrize("chosen", ["", "redacted"])
def test_a_go_build_id_that_somebody_chose_proves_nothing(tracectl, tmp_path, chosen):
    program = build_go(tmp_path / "app", link_flags=f"-buildid={chosen}")
    if "NT_GNU_BUILD_ID" in run("readelf", "-n", program).stdout:
        program = build_go(program, link_flags=f"-buildid={chosen} -B none")
    report = tracectl("report", "profile", sample(tracectl, program))
    assert "main.outer" in report.stdout and "weaker check" in report.stderr


@pytest.mark.parametrize("cut_short", [False, True])
def test_minidebuginfo_names_what_the_binary_does_not_export(tracectl, workload, tmp_path,
                                                             cut_short):
    program, mini = shutil.copy(workload("call_tree"), tmp_path / "app"), tmp_path / "mini"
    run("objcopy", "--only-keep-debug", program, mini)
    run("objcopy", "-S", "-K", "spin", "-K", "left", "-K", "main", mini)
    packed = subprocess.check_output(["xz", "-c", mini])
    mini.write_bytes(packed[:-40] if cut_short else packed)
    run("objcopy", "-S", f"--add-section=.gnu_debugdata={mini}", program)

    stacks = folded(tracectl, sample(tracectl, program, 0.1))
    if cut_short:
        assert share(stacks, "spin") == 0
    else:
        assert share(stacks, "left;spin") > 0.4
    # A function that it leaves out does not get its neighbour's name.
    assert share(stacks, "main;left") == share(stacks, "run") == 0
