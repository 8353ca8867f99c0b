"""--sched-source, on this machine's kernel and narrowed to the tests' own processes."""

import contextlib
import os
import signal
import subprocess

import pytest

from lib import sched_twins, trace_processor
from lib.markers import session
from lib.process import wait_for

pytestmark = pytest.mark.usefixtures("root")


@contextlib.contextmanager
def held(*argv):
    """A process that waits for its input to end."""
    with subprocess.Popen(list(map(str, argv)), stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def start(daemon, name, process, source, *options):
    daemon.tracectl("start", name, "--pid", process.pid, "--sched-source", source, *options)
    status = session(daemon.tracectl, name)
    if source == "auto" and status["sched_source"] != "bpf":
        pytest.skip(f"this machine refuses BPF: {status['notes']}")


def finish(process):
    process.stdin.close()
    assert process.wait(timeout=120) == 0


def stop(daemon, name):
    daemon.tracectl("stop", name, "-o", f"{name}.pftrace")
    return f"{name}.pftrace"


def test_bpf_gives_what_ftrace_gives_and_each_session_only_its_own(daemon, workload, tmp_path):
    tracectl = daemon.tracectl
    with held(workload("sched_churn"), 100) as churn, held(workload("sched_churn"), 20) as other:
        start(daemon, "bpf", churn, "auto")
        start(daemon, "other", other, "bpf")
        start(daemon, "small", churn, "bpf", "-e", "sched/sched_waking", "--cpus", "0")
        start(daemon, "ftrace", churn, "ftrace")
        assert session(tracectl, "ftrace")["sched_source"] == "ftrace"
        other.stdin.close()
        finish(churn)
        finish(other)
    bpf, ftrace, small = (stop(daemon, name) for name in ("bpf", "ftrace", "small"))

    # A sandbox's kernel may keep its init from tracers. The guests' test leaves nothing out.
    init = {int(tid) for tid in os.listdir("/proc/1/task")}
    pairs = sched_twins.assert_same(tracectl, bpf, ftrace, ignored_tids=init)
    sched_twins.assert_saw_churn(pairs)
    trace_processor.assert_clean(tmp_path / bpf)
    few = tracectl.events(small, "-e", sched_twins.EVENTS)
    assert {(event["event"], event["cpu"]) for event in few} <= {("sched/sched_waking", 0)}
    others = tracectl.events(stop(daemon, "other"), "-e", "sched/sched_wakeup_new")
    assert len(others) == 20 + 20 + 5


def test_every_record_is_kept_or_counted_as_lost(daemon, workload, tmp_path):
    tracectl = daemon.tracectl
    with held(workload("sched_churn"), 100) as churn:
        start(daemon, "big", churn, "auto", "-e", "sched/sched_wakeup_new,sched/sched_waking")
        start(daemon, "tiny", churn, "bpf", "-e", "sched/sched_wakeup_new,sched/sched_waking",
              "--buffer-per-cpu", "64K")
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            finish(churn)
        finally:
            daemon.process.send_signal(signal.SIGCONT)
    big, tiny = (tracectl.json("info", stop(daemon, name)) for name in ("big", "tiny"))
    assert big["lost"] == 0 and tiny["lost"] > 1000
    assert {gap["reason"] for gap in tiny["gaps"]} == {"overrun"}
    assert tiny["events"] + tiny["lost"] == big["events"]
    trace_processor.assert_clean(tmp_path / "tiny.pftrace", allow=["ftrace_cpu_has_data_loss"])


def test_a_filter_needs_ftrace(daemon):
    filtered = "-e", "sched/sched_switch", "--filter", "next_prio < 120"
    with held("cat") as process:
        daemon.tracectl("start", "a", "--pid", process.pid, "--sched-source", "auto", *filtered)
        refused = daemon.tracectl("start", "b", "--pid", process.pid, "--sched-source", "bpf",
                                  *filtered, check=False)
    status = session(daemon.tracectl, "a")
    assert status["sched_source"] == "ftrace"
    assert "only ftrace can apply the filter on sched/sched_switch" in status["notes"][0]
    assert refused.returncode == 1 and "--sched-source auto" in refused.stderr


def test_max_rate_pauses_the_programs_too(daemon, workload):
    tracectl = daemon.tracectl
    with held(workload("sched_churn"), 0) as churn:
        start(daemon, "slow", churn, "auto", "--max-rate", "10")
        churn.stdin.close()
        wait_for(lambda: session(tracectl, "slow")["gaps"] > 0, "a pause to be marked")
        trace = stop(daemon, "slow")
    pauses = [gap for gap in tracectl.json("info", trace)["gaps"] if gap["reason"] == "paused"]
    times = [event["ts"] for event in tracectl.events(trace, "-e", sched_twins.EVENTS)]
    assert pauses and times
    # The gap begins just before the programs are told.
    last = max(pauses, key=lambda gap: gap["from_ns"])
    assert not [ts for ts in times if (last["from_ns"] + last["to_ns"]) / 2 < ts < last["to_ns"]]
