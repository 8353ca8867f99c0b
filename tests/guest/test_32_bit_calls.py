"""A 32-bit system call gets its own name, or a number, and never another call's."""

import collections
import struct

import pytest

from lib import babeltrace, trace_processor

BARE = ("-ffreestanding", "-fno-stack-protector", "-nostdlib", "-static", "-Wl,-e,run")


def calls_of(tracectl, trace, comm, event="sys_enter"):
    return collections.Counter((e["fields"]["id"], e["names"].get("id"))
                               for e in tracectl.events(trace, "-e", event) if e["comm"] == comm)


@pytest.mark.guest(kernels=["5.10", "6.12"])
@pytest.mark.parametrize("width, scope", [("-m32", ["--only"]), ("-m64", [])])
def test_each_call_is_named_by_its_own_numbering(guest, tracectl, tmp_path, width, scope):
    program = guest.workload("calls32", width, *BARE)
    guest.tracectl("record", *scope, "--preset", "syscalls", "-o", "t", "--",
                   "sh", "-c", f"{program}; true")
    trace = guest.fetch("t")

    native = {(39, "getpid"): 100} if width == "-m64" else {}
    assert calls_of(tracectl, trace, "calls32") == native | {
        (2, "fork"): 1, (7, "waitpid"): 1, (20, "getpid"): 100, (1, "exit"): 2}
    assert {name for _, name in calls_of(tracectl, trace, "calls32", "sys_exit")} == {
        "execve", "fork", "waitpid", "getpid"}
    assert (61, "wait4") in calls_of(tracectl, trace, "sh")

    rows = tracectl.json("report", "syscalls", trace, "--comm", "calls32")["syscalls"]
    assert ("getpid", 20, "32-bit", 100) in {
        (row["name"], row["number"], row["abi"], row["count"]) for row in rows}

    tracectl("export", trace, "--format", "ctf", "--comm", "calls32", "-o", "ctf")
    names = {event["name"] for event in babeltrace.read(tmp_path / "ctf")[0]}
    assert "sys_getpid" in names and "sys_writev" not in names
    if trace_processor.available():
        trace_processor.assert_clean(trace)
        assert trace_processor.scalar(
            trace, "select count(*) from slice join thread_track on track_id = thread_track.id "
                   "join thread using (utid) where thread.name = 'calls32' and "
                   "slice.name in ('sys_writev', 'sys_open', 'sys_poll', 'sys_write')") == 0


@pytest.mark.guest(kernels=["6.12-arm64"])
def test_on_arm64_they_are_numbers(guest, tracectl):
    """An AArch32 program that calls getpid and exit, which are 20 and 1."""
    code = struct.pack("<5I", 0xe3a07014, 0xef000000, 0xe3a00000, 0xe3a07001, 0xef000000)
    base, size = 0x10000, 84 + len(code)
    header = struct.pack("<16sHH5I6H", b"\x7fELF\1\1\1", 2, 40, 1, base + 84, 52, 0, 0x5000000,
                         52, 32, 1, 0, 0, 0)
    segment = struct.pack("<8I", 1, 0, base, base, size, size, 5, 0x10000)
    program = guest.put("calls32", header + segment + code, mode=0o755)
    result = guest.tracectl("record", "--only", "--preset", "syscalls", "-o", "t", "--",
                            "sh", "-c", f"{program}; true")
    assert "BPF" not in result.stderr
    trace = guest.fetch("t")
    assert calls_of(tracectl, trace, "calls32") == {(20, None): 1, (1, None): 1}
    rows = tracectl.json("report", "syscalls", trace)["syscalls"]
    assert {row["number"] for row in rows if row["abi"] != "native"} == {20}


@pytest.mark.guest(kernels=["6.12"])
def test_names_hold_across_a_restart(guest, tracectl):
    program = guest.workload("calls32", "-m32", *BARE)
    guest.start_daemon(sessions={})
    shell = guest.spawn(f"mkfifo go; read <go; {program}; touch done")
    guest.tracectl("start", "ring", "--preset", "syscalls", "-p", shell.pid)
    guest.systemctl("restart", "tracedd")
    guest.run("echo >go")
    shell.wait()
    guest.tracectl("snapshot", "ring", "-o", "t")
    assert calls_of(tracectl, guest.fetch("t"), "calls32")[20, "getpid"] == 100


@pytest.mark.guest(kernels=["6.12"])
def test_without_bpf_they_are_numbers(guest, tracectl):
    program = guest.workload("calls32", "-m32", *BARE)
    guest.put("/run/systemd/system/tracedd.service.d/hardened.conf",
              "[Service]\nSystemCallFilter=~bpf\n")
    guest.systemctl("daemon-reload")
    guest.start_daemon(sessions={})
    result = guest.tracectl("record", "--only", "--preset", "syscalls", "-o", "t", "--",
                            "taskset", "1", "sh", "-c", f"{program}; true")
    assert "64-bit program" in result.stderr
    trace = guest.fetch("t")
    assert calls_of(tracectl, trace, "calls32")[20, None] == 100
    assert (61, "wait4") in calls_of(tracectl, trace, "sh")
