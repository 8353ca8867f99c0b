"""The BPF scheduler source on a whole machine, judged by an ftrace session beside it."""

import signal

import pytest

from lib import sched_twins, trace_processor
from lib.markers import session

SESSION = "[Session]\nPreset=sched\nSchedSource={}\n"
TWINS = {"bpf": SESSION.format("bpf"), "ftrace": SESSION.format("ftrace")}


def snapshot(guest, name):
    guest.tracectl("snapshot", name, "-o", f"{name}.pftrace")
    return guest.fetch(f"{name}.pftrace")


def programs(guest):
    """The ids of the loaded programs for sched_switch."""
    return [program["id"] for program in guest.run("bpftool -j prog show").json()
            if program.get("name") == "on_switch"]


@pytest.mark.smoke
@pytest.mark.sanitized
def test_bpf_and_ftrace_agree_under_churn_hotplug_and_a_restart(guest, tracectl):
    guest.start_daemon(sessions=TWINS)
    assert session(guest.tracectl, "bpf")["sched_source"] == "bpf"
    churn = guest.workload("sched_churn")
    background = guest.spawn([churn, 0])
    # Each thread and child takes an id that another has just given up.
    guest.run(f"p=$(cat /proc/sys/kernel/ns_last_pid); for i in 1 2 3; do "
              f"echo $p > /proc/sys/kernel/ns_last_pid; {churn} 4; done")
    guest.run("echo 0 > /sys/devices/system/cpu/cpu1/online; "
              "systemctl restart tracedd && echo 1 > /sys/devices/system/cpu/cpu1/online")
    guest.run([churn, 8])
    background.send_signal(signal.SIGTERM)

    bpf = snapshot(guest, "bpf")
    pairs = sched_twins.assert_same(tracectl, bpf, snapshot(guest, "ftrace"))
    sched_twins.assert_saw_churn(pairs)
    assert {gap["reason"] for gap in tracectl.json("info", bpf)["gaps"]} <= {"offline"}
    trace_processor.assert_clean(bpf, allow=["ftrace_cpu_has_data_loss"])


def test_restarts_lose_and_double_nothing_of_a_unit_and_leave_nothing_behind(guest, tracectl):
    sessions = {name: text + "Unit=churn.service\n" for name, text in TWINS.items()}
    guest.start_daemon(sessions=sessions | {"all": TWINS["bpf"]})
    guest.run(["systemd-run", "--unit=churn", guest.workload("sched_churn"), 0])
    guest.wait_for(lambda: session(guest.tracectl, "bpf")["events"] > 100, "the unit's events")
    joined_ns = tracectl.json("info", snapshot(guest, "ftrace"))["end_ns"]
    guest.run("for i in {1..3}; do systemctl restart tracedd || exit; done", timeout=600)
    guest.wait_for(lambda: len(programs(guest)) == 1, "the earlier programs to go")

    pairs = sched_twins.assert_same(tracectl, snapshot(guest, "bpf"), snapshot(guest, "ftrace"),
                                    from_ns=joined_ns)
    sched_twins.assert_saw_churn(pairs)
    assert tracectl.json("info", snapshot(guest, "all"))["gaps"] == []

    for name in ("bpf", "all"):
        guest.tracectl("stop", name, "--discard")
    guest.wait_for(lambda: not programs(guest), "the programs to go")
    assert guest.systemctl("show", "-P", "NFileDescriptorStore", "tracedd").stdout.strip() == "5"


def test_a_killed_daemon_doubles_nothing_and_counts_what_it_lost(guest, tracectl):
    guest.start_daemon(sessions={"bpf": TWINS["bpf"] + "BufferPerCpu=1M\n"})
    writer = guest.spawn("taskset -c 1 perf bench sched pipe -l 100000000")
    for _ in range(2):
        pid = guest.tracectl("status", "--json").json()["pid"]
        guest.run(f"sleep 1; kill -KILL {pid}")
    guest.tracectl("status")
    writer.kill()

    trace = snapshot(guest, "bpf")
    gaps = [gap for gap in tracectl.json("info", trace)["gaps"] if gap["cpu"] == 1]
    switches = tracectl.events(trace, "-e", "sched/sched_switch", "--cpus", 1)
    assert len(switches) > 1000
    for earlier, later in zip(switches, switches[1:]):
        assert earlier["ts"] < later["ts"]
        if earlier["fields"]["next_pid"] != later["fields"]["prev_pid"]:
            assert any(gap["lost"] and gap["from_ns"] <= later["ts"] and
                       gap["to_ns"] >= earlier["ts"] for gap in gaps), (earlier, later, gaps)


def test_where_bpf_is_refused_a_session_runs_on_ftrace_and_says_so(guest, tracectl):
    guest.start_daemon(sessions={"old": SESSION.format("auto")})
    guest.run("mkdir -p /run/systemd/system/tracedd.service.d")
    guest.put("/run/systemd/system/tracedd.service.d/no-bpf.conf",
              "[Service]\nSystemCallFilter=~bpf\n")
    guest.systemctl("daemon-reload")
    guest.systemctl("restart", "tracedd")
    guest.tracectl("start", "new", "--sched-source", "auto")
    guest.run([guest.workload("sched_churn"), 4])

    for name in ("old", "new"):
        status = session(guest.tracectl, name)
        assert status["sched_source"] == "ftrace"
        assert any("come from ftrace" in note and "CAP_BPF" in note for note in status["notes"])
        switches = tracectl.events(snapshot(guest, name), "-e", "sched/sched_switch")
        assert any(event["fields"]["next_comm"] == "churn-3" for event in switches)
    gaps = tracectl.json("info", snapshot(guest, "old"))["gaps"]
    assert {(gap["cpu"], gap["reason"]) for gap in gaps} == {(0, "restart"), (1, "restart")}
    assert "CAP_BPF" in guest.tracectl("start", "strict", "--sched-source", "bpf",
                                       check=False).stderr
    guest.wait_for(lambda: not programs(guest), "the earlier programs to go")
