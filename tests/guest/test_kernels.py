"""Where kernels differ. Each test names the kernels that show its difference."""

import pytest

from lib import trace_processor
from lib.markers import session

TRACING = "/sys/kernel/tracing"


@pytest.mark.guest(kernels=["5.10"])
def test_a_read_only_watermark_is_set_and_one_event_below_it_is_drained(guest, tracectl):
    assert guest.run(["stat", "-c%a", f"{TRACING}/buffer_percent"]).stdout == "444\n"
    guest.start_daemon(sessions={"quiet": "[Session]\nPreset=none\nBufferPerCpu=1M\n"})
    marker_path = session(guest.tracectl, "quiet")["marker_path"]
    assert guest.read(marker_path.replace("trace_marker", "buffer_percent")) == "25\n"

    guest.put(marker_path, "alone")
    guest.tracectl("snapshot", "quiet", "-o", "t")
    [marker] = tracectl.events(guest.fetch("t"), "-e", "ftrace/print")
    assert marker["fields"]["buf"].strip() == "alone"


@pytest.mark.guest(kernels=["6.12", "6.17"])
def test_a_thread_that_is_renamed_by_another_gets_the_name(guest, tracectl):
    has_pid = " pid;" in guest.read(f"{TRACING}/events/task/task_rename/format")
    assert has_pid == (guest.kernel == "6.12")
    program, call = guest.workload("renames"), "syscalls/sys_enter_getpriority"

    def assert_names(trace, output):
        truth = {int(tid): name for tid, name in map(str.split, output.splitlines())}
        assert sorted(truth.values()) == ["brief", "renames", "renames", "self-made", "worker",
                                          "worker"]
        events = tracectl.events(trace, "-e", call)
        assert {event["tid"]: event["comm"] for event in events if event["tid"] in truth} == truth
        return truth

    # With no scheduler events, only the task table knows the names.
    output = guest.tracectl("record", "--preset", "none", "-e", call, "-o", "t", "--", program)
    trace = guest.fetch("t")
    truth = assert_names(trace, output.stdout)
    if trace_processor.available(trace):
        assert trace_processor.scalar(trace, f"select name from process where pid = {min(truth)}") \
            == "renames"

    peer = f"{TRACING}/instances/peer"
    try:
        output = guest.run(f"""set -e; mkdir {peer}; echo 1 >{peer}/options/event-fork
            echo $$ >{peer}/set_event_pid
            echo task:* sched_process_exec sched_process_exit {call.replace("/", ":")} \
                >{peer}/set_event
            {program}; trace-cmd extract -B peer -o t.dat >&2""")
    finally:
        guest.run(["rmdir", peer], check=False)
    tracectl("import", guest.fetch("t.dat"), "-o", "imported")
    assert_names("imported", output.stdout)


@pytest.mark.guest(kernels=["5.10", "6.1-rt", "6.12"])
def test_with_hidden_addresses_an_interrupt_is_not_taken_for_the_task_under_it(guest, tracectl):
    guest.put("/proc/sys/kernel/kptr_restrict", "2")
    guest.start_daemon(sessions={})
    mischief = guest.workload("mischief")
    for cpu in range(guest.cpus):
        guest.spawn(["nice", "-n19", mischief, "spin", cpu])
    guest.tracectl("record", "--only", "--off-cpu", "150ms", "-o", "t", "--",
                   "sh", "-c", "for i in 1 2 3; do sleep 0.4; done")

    waits = tracectl.json("report", "offcpu", guest.fetch("t"))["stacks"]
    wakers = [wait["waker"] for wait in waits if wait["comm"] == "sleep"]
    assert len(wakers) >= 3
    # 5.10 does not tell BPF its context either, so there the waker is unknown.
    known = [waker for waker in wakers if waker]
    assert not [waker for waker in known if waker.get("comm") == "mischief"]
    assert guest.kernel == "5.10" or "interrupt" in {waker["kind"] for waker in known}


@pytest.mark.guest(kernels=["6.1-rt"])
def test_a_wait_for_a_sleeping_spinlock_counts_as_blocked(guest, tracectl):
    guest.start_daemon(sessions={
        "rt": "[Session]\nPreset=sched stalls\nTrigger=blocked:500ms\nAfter=1s\nCooldown=1s\n"})
    waiter = int(guest.run([guest.workload("spinlock_wait")]).stdout)

    def saved_for_waiter():
        for trace in map(guest.fetch, guest.glob("/var/lib/tracedd/rt/*.pftrace")):
            if waiter in {row["victim_tid"] for row in tracectl.json("info", trace)["firings"]}:
                return trace
    trace = guest.wait_for(saved_for_waiter, "the rule to fire for the waiter")

    [row] = [row for row in tracectl.json("report", "sched", trace)["threads"]
             if row["tid"] == waiter]
    assert row["uninterruptible_ns"] >= 5 * 10**8
    waits = tracectl.json("report", "offcpu", trace)["stacks"]
    longest = max((wait for wait in waits if wait["tid"] == waiter), key=lambda w: w["max_ns"])
    assert longest["max_ns"] >= 5 * 10**8 and longest["state"] == "D"
    assert longest["stack"][-2:] == ["eventfd_write", "rt_spin_lock"]
    assert longest["waker"]["comm"] == "holder"
