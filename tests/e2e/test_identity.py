"""Reports when a thread changes who it is, and when part of its story was not recorded."""

import pytest

from lib import schedules, synthetic
from lib.schedules import DISK, Machine
from lib.synthetic import CLONE_THREAD, MS

ID = "ab12" * 16
POD = "0f1e2d3c-1111-2222-3333-444455556666"


def runs(tracectl, trace, *options, table="threads", key="comm"):
    return {row[key]: (row["run_ns"] / MS, row["switches"])
            for row in tracectl.json("report", "sched", trace, *options)[table]}


def test_a_run_goes_on_when_a_second_thread_execs(tracectl, tmp_path):
    machine = Machine("old")
    machine.run(0, 0, "old")
    machine.emit(1, 0, "task/task_newtask", 101, "helper", CLONE_THREAD, 0)
    machine.switch(2 * MS, 1, 101, "helper")
    machine.emit(9, 0, "sched/sched_process_exit", "old", 100, 120)
    # The kernel swaps the two ids while both threads are on a CPU.
    machine.running = {0: (101, "old"), 1: (100, "helper")}
    machine.run(10, 0, None, 0x20)
    machine.rename(11 * MS, 1, "new")
    machine.emit(12, 1, "sched/sched_process_exec", "/bin/new", 100, 101)
    machine.run(500, 1, None)
    trace = machine.save(tmp_path / "t")

    assert runs(tracectl, trace) == {"helper": (10, 1), "new": (10 + 488, 1)}
    assert runs(tracectl, trace, "--comm", "new") == {"new": (488, 0)}
    assert runs(tracectl, trace, "--by", "process", table="processes") == {"new": (508, 2)}


def test_a_run_stays_with_its_thread_when_the_id_is_reused_early(tracectl, tmp_path):
    machine = Machine("old", "parent")
    machine.run(0, 0, "old")
    machine.run(0, 1, "parent")
    machine.emit(40, 0, "sched/sched_process_exit", "old", 100, 120)
    machine.emit(45, 1, "task/task_newtask", 100, "new", 0, 0)
    machine.run(50, 0, None, 0x10)
    assert runs(tracectl, machine.save(tmp_path / "t"))["old"] == (50, 1)


def test_a_run_is_shared_out_when_its_thread_moves_between_units(tracectl, tmp_path):
    attach = [("int dst_root", "i"), ("int pid", "i"), ("char dst_path[32]", "32s")]
    trace = synthetic.Trace(events={"cgroup/cgroup_attach_task": attach})
    trace.task(100, "job", cgroup="/system.slice/a.service")
    trace.switch(0, 0, 100, "job")
    trace.event(90 * MS, 0, 100, "cgroup/cgroup_attach_task", 0, 100, "/system.slice/b.service")
    trace.rename(95 * MS, 0, "moved")
    trace.idle(100 * MS, 0)
    path = trace.save(tmp_path / "t")

    assert runs(tracectl, path, "--by", "unit", table="units", key="unit") == {
        "a.service": (90, 1), "b.service": (10, 0)}
    assert runs(tracectl, path) == {"moved": (100, 1)}
    assert runs(tracectl, path, "--unit", "a") == {"moved": (90, 1)}


@pytest.mark.parametrize("cgroup", [
    f"/kubepods/burstable/pod{POD}/{ID}",
    f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{POD.replace('-', '_')}.slice"
    f"/cri-containerd-{ID}.scope"])
def test_containers_and_pods_are_labels(tracectl, tmp_path, cgroup):
    trace = synthetic.Trace()
    for tid, name, path in (100, "inside", cgroup), (200, "outside", "/system.slice/a.service"):
        trace.task(tid, name, cgroup=path)
        trace.switch(tid * MS, 0, tid, name)
        trace.span(tid, tid * MS, (tid + 1) * MS, "request", "shop")
    trace.idle(250 * MS, 0)
    path = trace.save(tmp_path / "t")

    for by, label, typed in ("container", ID, ID[:12]), ("pod", POD, POD):
        assert runs(tracectl, path, "--by", by, table=by + "s", key=by) == {
            label: (100, 1), None: (50, 1)}
        assert runs(tracectl, path, "--" + by, typed) == {"inside": (100, 1)}
        spans = tracectl.json("report", "spans", path, "--by", by)["spans"]
        assert {row[by] for row in spans} == {label, None}


def test_chunks_of_one_cpu_that_overlap_are_merged_by_time(tracectl, tmp_path):
    machine = Machine("a")
    machine.run(0, 0, "a")
    machine.run(10, 0, None)
    machine.run(30, 0, "a")
    machine.run(40, 0, None)
    machine.end_chunk(0)
    machine.wake(5, 0, "a")
    machine.wake(25, 0, "a")
    [row] = tracectl.json("report", "sched", machine.save(tmp_path / "t"))["threads"]
    assert (row["run_ns"], row["wait_ns"]) == (20 * MS, 5 * MS)


def without(monkeypatch, module, event):
    monkeypatch.setattr(module, "EVENTS",
                        {name: fields for name, fields in module.EVENTS.items() if name != event})


def test_waits_are_unknown_without_wake_ups(tracectl, tmp_path, monkeypatch):
    without(monkeypatch, synthetic, "sched/sched_waking")
    machine = Machine("a")
    for ms in 0, 20:
        machine.run(ms, 0, "a")
        machine.run(ms + 5, 0, None, 2)
    machine.span(100, 0, 25 * MS, "request", "shop")
    trace = machine.save(tmp_path / "t")

    report = tracectl.json("report", "sched", trace)
    [row] = report["threads"]
    assert {key for key, value in row.items() if value is None} == {
        "wait_ns", "waits", "p50_wait_ns", "p99_wait_ns", "max_wait_ns", "uninterruptible_ns"}
    assert row["run_ns"] == 10 * MS and "Wake-ups were not recorded" in report["notes"][0]
    assert tracectl("report", "sched", trace).stdout.splitlines()[2].split()[-5:] == ["-"] * 5
    assert '"wait_ns":null' in tracectl("report", trace, "--html", "-").stdout
    [span] = tracectl.json("report", "spans", trace)["slowest"]
    assert [span[part + "_ns"] for part in ("running", "runnable", "blocked", "unknown")] == [
        10 * MS, None, None, 15 * MS]


def test_other_figures_that_were_not_recorded_are_unknown(tracectl, tmp_path, monkeypatch):
    without(monkeypatch, schedules, "block/block_rq_insert")
    machine = Machine("a")
    machine.run(0, 0, "a")
    machine.emit(1, 0, "block/block_rq_issue", DISK, 64, 8, "R")
    machine.emit(2, 0, "block/block_rq_complete", DISK, 64, 8, "R", 0)
    machine.emit(24, 0, "kmem/rss_stat", 7, 1, 0, 4096)
    trace = machine.save(tmp_path / "t")

    [disk] = tracectl.json("report", "io", trace)["devices"]
    assert (disk["total_ns"], disk["queued_ns"]) == (MS, None)
    memory = tracectl.json("report", "memory", trace)
    [row] = memory["processes"]
    assert (row["peak_anon_bytes"], row["last_swap_bytes"]) == (None, None)
    assert row["rss_bytes"] == [None] * 23 + [4096]
    assert "OOM kills were not recorded" in " ".join(memory["notes"])
    profile, offcpu = (tracectl.json("report", name, trace) for name in ("profile", "offcpu"))
    assert (profile["hz"], offcpu["total_ns"]) == (None, None)
    assert "--sample" in profile["notes"][0] and "--off-cpu" in offcpu["notes"][0]
