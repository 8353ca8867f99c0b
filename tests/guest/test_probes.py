"""kprobes, uprobes and function graphs record, and leave nothing behind."""

import re

import pytest

from lib import trace_processor

TRACEFS = "/sys/kernel/tracing"
FOREIGN = "p:other/kept vfs_write\n"


@pytest.fixture
def probing(guest):
    """A daemon, beside another tracer's probe. Afterwards that one is all that is left."""
    guest.run(f"cat >>{TRACEFS}/kprobe_events", input=FOREIGN)
    guest.start_daemon(sessions={})
    yield guest
    try:
        guest.wait_for(lambda: definitions(guest) == FOREIGN, "the probes' removal", timeout=30)
        assert guest.read(f"{TRACEFS}/current_tracer") == "nop\n"
    finally:
        guest.run(f"echo -:other/kept >>{TRACEFS}/kprobe_events")


def definitions(guest):
    return guest.read(f"{TRACEFS}/dynamic_events")


def record(guest, *options, program):
    guest.tracectl("record", "--preset", "none", *options, "--only", "-o", "t", "--", program)
    return guest.fetch("t")


def values(events, probe, *fields):
    return [tuple(event["fields"][field] for field in fields)
            for event in events if event["event"] == f"probes/{probe}"]


def test_probes_record_arguments_and_results(probing, tracectl):
    # The daemon has a /tmp of its own, so only the descriptor can lead it to this file. In one
    # that is not position-independent, addresses differ from offsets.
    program = "/tmp/a folder/probed"
    probing.run(["install", "-D", probing.workload("probed", "-no-pie"), program])
    first, second, multiarch = {"amd64": ("%di", "%si", "x86_64"),
                                "arm64": ("%x0", "%x1", "aarch64")}[probing.system.architecture]
    trace = record(probing, "--kprobe", f"do_rmdir dfd={first}:s32 path=+0(+0({second})):string",
                   "--kprobe", "done=do_rmdir%return result=$retval:s32",
                   "--uprobe", f"{program}:weigh word=+0({first}):string n={second}:s64",
                   "--uprobe", f"{program}:weigh%return weight=$retval:s64",
                   "--uprobe", f"/lib/{multiarch}-linux-gnu/libc.so.6:rmdir", program=program)
    probing.run(["rm", "-r", "/tmp/a folder"])

    events = tracectl.events(trace)
    assert values(events, "do_rmdir", "dfd", "path") == 3 * [(-100, "absent")]
    assert all(place.startswith("do_rmdir") for place, in values(events, "do_rmdir", "__probe_ip"))
    assert values(events, "done", "result") == 3 * [(-2,)]
    assert values(events, "weigh", "word", "n") == [("absent", 1), ("absent", 2), ("absent", 3)]
    assert values(events, "weigh_return", "weight") == [(6,), (12,), (18,)]
    assert len(values(events, "rmdir")) == 3
    trace_processor.assert_clean(trace)


@pytest.mark.guest(kernels=["6.12"])
def test_a_configured_session_takes_offsets_and_survives_a_crash(probing, tracectl):
    program = probing.workload("probed")
    probing.tracectl("start", "lookup", "--uprobe", f"{program}:weigh")
    [offset] = re.findall(r":(0x[0-9a-f]+)", definitions(probing))
    probing.tracectl("stop", "lookup", "--discard")

    probing.systemctl("stop", "tracedd")
    probing.start_daemon(sessions={"probing": f"[Session]\nUprobe=weigh={program}:{offset}\n"})
    first = probing.daemon_pid()
    probing.run(["kill", "-KILL", first])
    probing.wait_for(lambda: probing.daemon_pid() not in (0, first), "the restart")
    probing.wait_for("tracectl status probing")

    probing.run([program])
    probing.tracectl("snapshot", "probing", "-o", "t")
    assert len(values(tracectl.events(probing.fetch("t")), "weigh")) == 3
    assert definitions(probing).count("tracedd_") == 1
    probing.systemctl("stop", "tracedd")


@pytest.mark.guest(kernels=["6.1"])
def test_probes_are_removed_after_a_kill(probing):
    for victim in "client", "daemon":
        client = probing.spawn(["tracectl", "record", "--kprobe", "do_rmdir", "-o", "t"])
        probing.wait_for(lambda: "tracedd_" in definitions(probing), "the probe")
        probing.run(["kill", "-KILL", client.pid if victim == "client" else probing.daemon_pid()])
        assert client.wait(check=False).returncode != 0
        probing.wait_for(lambda: definitions(probing) == FOREIGN, "the probe's removal")


@pytest.mark.guest(kernels=["6.1"])
def test_refusals_say_why_and_define_nothing(probing):
    program = probing.workload("probed")
    for options, words in [
        (["--kprobe", "no_such_function"], "kallsyms"),
        (["--kprobe", "do_rmdir a=%nonsense"], "Invalid register name (at '%nonsense')"),
        (["--kprobe", "vfs_read=vfs_write"], "another probe is called vfs_read"),
        (["--kprobe", "do_rmdir\n-:other/kept"], "control character"),
        (["--uprobe", f"{program}:absent"], "defines no function absent"),
        (["--uprobe", f"{program}:0xffffff"], "past the end"),
        (["--uprobe", "/lib/x86_64-linux-gnu/libc.so.6:strlen"], "picks an implementation"),
        (["--function-graph", "vfs_read:traceoff"], "takes the name"),
        (["--function-graph", "do_rmdir"], "Linux 6.11 or later"),
    ]:
        result = probing.tracectl("record", "--kprobe", "vfs_read", *options, "-d", "1ms",
                                  "-o", "t", check=False)
        assert result.returncode != 0 and words in result.stderr, result
        assert definitions(probing) == FOREIGN

    result = probing.tracectl("record", "--kprobe", "vfs_read", "-d", "1ms", "-o", "t",
                              user="member", check=False)
    assert result.returncode == 1 and "root" in result.stderr


@pytest.mark.guest(kernels=["6.12"])
def test_function_graphs_nest(probing, tracectl):
    noise = probing.spawn("while :; do rmdir absent; done 2>/dev/null")
    trace = record(probing, "--function-graph", "do_rmdir", "--function-graph", "*64_sys_rmdi?",
                   program=probing.workload("probed"))
    noise.kill()

    calls = [(event["event"].removeprefix("ftrace/funcgraph_"), event["fields"]["func"])
             for event in tracectl.events(trace) if "funcgraph" in event["event"]]
    assert calls == 3 * [("entry", "__x64_sys_rmdir"), ("entry", "do_rmdir"),
                         ("exit", "do_rmdir"), ("exit", "__x64_sys_rmdir")]
    assert probing.read(f"{TRACEFS}/enabled_functions") == ""

    result = probing.tracectl("record", "--function-graph", "absent*", "-d", "1ms", check=False)
    assert result.returncode == 1 and "matches no function" in result.stderr

    if trace_processor.available():
        trace_processor.assert_clean(trace)
        assert trace_processor.scalar(
            trace, "select count(*) from slice where name = 'do_rmdir' and depth = 1") == 3
