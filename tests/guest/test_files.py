"""Real recordings through tail, cut, merge and export; and one made by Perfetto's recorder."""

import collections
import os
import signal
from pathlib import Path

import pytest

from lib import babeltrace, trace_processor

PERFETTO_CONFIG = """
buffers { size_kb: 16384 }
data_sources { config { name: "linux.ftrace" ftrace_config {
    ftrace_events: "sched/sched_switch" ftrace_events: "sched/sched_waking"
    ftrace_events: "sched/sched_wakeup_new" ftrace_events: "sched/sched_process_exit"
    ftrace_events: "sched/sched_process_free" ftrace_events: "signal/signal_generate"
    ftrace_events: "task/task_newtask" ftrace_events: "task/task_rename"
    ftrace_events: "workqueue/workqueue_execute_start" ftrace_events: "timer/timer_init"
    compact_sched { enabled: true } } } }
data_sources { config { name: "linux.process_stats" process_stats_config {
    scan_all_processes_on_start: true record_thread_names: true } } }
compression_type: COMPRESSION_TYPE_DEFLATE
"""


@pytest.mark.guest(kernels=["6.1"])
def test_tail_names_short_lived_tasks_in_order_and_ends_with_its_reader(guest):
    guest.start_daemon(sessions={})
    tail = guest.spawn(["tracectl", "tail", "--json"])
    guest.wait_for(lambda: b"\n" in tail.output().stdout_bytes, "tail's first event")
    guest.run("cp /bin/true needle; hackbench -g 1 -f 2 -l 20; ./needle")
    guest.wait_for(lambda: b'"comm":"needle"' in tail.output().stdout_bytes, "the last event")
    tail.send_signal(signal.SIGINT)

    events = tail.wait().json_lines()
    times = [event["ts"] for event in events]
    assert times == sorted(times)
    assert {event["cpu"] for event in events} == set(range(guest.cpus))
    assert all(event["pid"] for event in events if event["comm"] in ("hackbench", "needle"))

    guest.run("tracectl tail | head -n 1")
    guest.wait_for(lambda: not guest.instances(), "the instance to go with its reader")


@pytest.mark.guest(kernels=["6.12"])
def test_a_recording_of_all_events_is_cut_merged_and_exported(guest, tracectl, tmp_path):
    guest.tracectl("record", "-e", "*", "--only", "--buffer-per-cpu", "16M", "--sample", "200",
                   "-o", "all.pftrace", "--", "sh", "-c", "ls -l /etc; sleep 0.2; sync")
    whole = guest.fetch("all.pftrace")
    events, info = tracectl.events(whole), tracectl.json("info", whole)
    assert len(info["event_counts"]) > 60

    tracectl("export", whole, "--format", "ctf", "-o", "ctf")
    names = {event["name"] for event in babeltrace.assert_same_events(tmp_path / "ctf", events)}
    assert {"sys_openat", "exit_syscall", "sched_switch"} <= names

    middle = f"+{events[len(events) // 2]['ts'] - info['start_ns']}ns"
    tracectl("cut", whole, "--to", middle, "-o", "a.pftrace")
    tracectl("cut", whole, "--from", middle, "-o", "b.pftrace")
    tracectl("merge", "b.pftrace", "a.pftrace", whole, "-o", "merged.pftrace")
    assert tracectl.events("merged.pftrace") == events
    assert sum(tracectl.json("info", name)["samples"]
               for name in ("a.pftrace", "b.pftrace")) == info["samples"]
    if trace_processor.available():
        its_own = trace_processor.problems(whole)
        for name in "a", "b", "merged":
            trace_processor.assert_clean(tmp_path / f"{name}.pftrace", allow=its_own)


@pytest.mark.guest(kernels=["6.1"])
def test_rotated_files_merge_into_one(guest, tracectl, tmp_path):
    guest.start_daemon(sessions={})
    guest.tracectl("start", "turn", "--rotate-time", "1s")
    guest.run("hackbench -g 1 -l 20")
    spool = "/var/lib/tracedd/turn/*.pftrace"
    guest.wait_for(lambda: len(guest.glob(spool)) >= 3, "three files")
    guest.tracectl("stop", "turn")
    parts = [guest.fetch(path) for path in sorted(guest.glob(spool))]

    tracectl("merge", *parts, "-o", "merged.pftrace")
    assert [(e["ts"], e["cpu"], e["fields"]) for e in tracectl.events("merged.pftrace")] == sorted(
        ((e["ts"], e["cpu"], e["fields"]) for part in parts for e in tracectl.events(part)),
        key=lambda event: event[0])
    assert tracectl.json("info", "merged.pftrace")["gaps"] == []
    tracectl("cut", "merged.pftrace", "--from", "+500ms", "--to", "+1500ms", "-o", "cut.pftrace")
    for name in "merged", "cut":
        trace_processor.assert_clean(tmp_path / f"{name}.pftrace")


def record_with_perfetto(guest):
    folder = Path(os.environ.get("PERFETTO_BIN", ""))
    names = ["traced", "traced_probes", "perfetto"]
    if not all((folder / name).exists() for name in names + ["trace_processor_shell"]):
        pytest.skip("PERFETTO_BIN does not name a folder with Perfetto's recorder")
    for path in [folder / name for name in names] + list(folder.glob("libperfetto.so")):
        guest.put(path.name, path)
    guest.put("config", PERFETTO_CONFIG)
    guest.run("""
        set -e
        mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing
        export LD_LIBRARY_PATH=$PWD PERFETTO_PRODUCER_SOCK_NAME=$PWD/producer
        export PERFETTO_CONSUMER_SOCK_NAME=$PWD/consumer
        trap 'kill $(jobs -p); wait' EXIT
        ./traced &
        until test -S consumer; do sleep 0.1; done
        ./traced_probes &
        until ./perfetto --query | grep -q linux.ftrace; do sleep 0.1; done
        ./perfetto --txt -c config -o theirs.pftrace &
        recorder=$!
        until grep -q 1 /sys/kernel/tracing/events/task/task_rename/enable
        do kill -0 $recorder; sleep 0.1; done
        sleep 1
        hackbench -T -g 1 -l 20
        sleep 0.5
        kill -INT $recorder
        wait $recorder""")
    return guest.fetch("theirs.pftrace")


@pytest.mark.guest(kernels=["6.12"], disposable=True)
def test_a_trace_of_perfettos_own_recorder(guest, tracectl):
    trace = record_with_perfetto(guest)
    events, info = tracectl.events(trace), tracectl.json("info", trace)
    assert info["kernel"].startswith(guest.kernel) and info["tracer"] == "perfetto"

    ours = collections.Counter((e["ts"], e["cpu"], e["tid"], e["event"].split("/")[1])
                               for e in events)
    assert ours == collections.Counter(tuple(row.values()) for row in trace_processor.query(
        trace, "select ts, cpu, tid, e.name from ftrace_event e join thread using (utid)"))
    assert len({name for *_, name in ours}) >= 8

    theirs = {row["tid"]: (row["pid"], row["run_ns"]) for row in trace_processor.query(trace, """
        select tid, pid, sum(dur) as run_ns from sched join thread using (utid)
        join process using (upid) where thread.name = 'hackbench' and dur > 0 group by utid""")}
    report = tracectl("report", "sched", "--json", trace).json()
    assert len(theirs) > 40 and theirs == {
        thread["tid"]: (thread["pid"], thread["run_ns"])
        for thread in report["threads"] if thread["comm"] == "hackbench"}
