"""Reports on whole-machine traces: against Perfetto, and on stalls whose cause is known."""

import collections

import pytest

from lib import trace_processor

MS = 1_000_000
MIB = 1 << 20

THREAD_TIMES = """
    select tid,
        (select coalesce(sum(dur), 0) from sched s where s.utid = t.utid and dur > 0) as run_ns,
        (select coalesce(sum(dur), 0) from thread_state s
         where s.utid = t.utid and dur > 0 and state in ('R', 'R+')) as wait_ns,
        (select count(*) from sched s where s.utid = t.utid) as switches
    from thread t where tid != 0"""


def record(guest, script, *options):
    """Records the whole guest while a script runs, and brings the trace to the host."""
    guest.tracectl("record", "--strict", *options, "-o", "t.pftrace", "--", "bash", "-ec", script)
    return guest.fetch("t.pftrace")


def stalls_as(guest, *names):
    guest.run(f"for name in {' '.join(names)}; do cp {guest.workload('stalls')} $name; done")


def test_run_and_wait_times_equal_perfettos_with_a_pid_reused(guest, tracectl):
    stalls_as(guest, "first", "second")
    trace = record(guest, """
        perf bench sched messaging -g 1 -l 20 >/dev/null
        for name in first second; do
            echo 19999 >/proc/sys/kernel/ns_last_pid
            ./$name chain 50
            sleep 0.2
        done""")

    threads = tracectl.json("report", "sched", trace)["threads"]
    assert sorted(row["comm"] for row in threads if row["tid"] == 20000) == ["first", "second"]
    assert tracectl.json("report", "sched", trace, "-j", "3")["threads"] == threads

    def times(rows):
        return collections.Counter((row["tid"], row["run_ns"], row["wait_ns"], row["switches"])
                                   for row in rows if row["switches"])

    assert len(times(threads)) > 50
    assert times(threads) == times(trace_processor.query(trace, THREAD_TIMES))


@pytest.mark.guest(kernels=["6.12"])
def test_why_names_the_hog_that_fired_a_rule(guest, tracectl):
    stalls_as(guest, "api", "backup")
    guest.start_daemon(sessions={"flight": "[Session]\nTrigger=runq:400ms\nAfter=1s\n"})
    guest.run("""
        systemd-run -u api -p CPUAffinity=1 -p Type=exec $PWD/api tick 100000
        systemd-run -u backup -p CPUAffinity=1 --wait chrt -f 10 $PWD/backup spin 800""")
    [saved] = guest.wait_for(lambda: guest.tracectl("list", "--json").json()["traces"])
    guest.tracectl("fetch", saved["id"], "-o", "t.pftrace")
    trace = guest.fetch("t.pftrace")

    # The rule may also fire for a kernel thread that the hog starved.
    for scope in [], ["--unit", "api.service"]:
        why = tracectl.json("why", trace, *scope)
        assert ("runq:400ms" in why["chosen_as"]) == (not scope)
        assert why["cause"] == "cpu" and why["runnable_ns"] >= 400 * MS
        assert (why["culprit"]["comm"], why["culprit"]["unit"]) == ("backup", "backup.service")
    assert why["comm"] == "api" and why["chain"][0]["holders"][0]["realtime"]
    assert "runq:400ms" in tracectl("report", trace).stdout


@pytest.mark.guest(kernels=["6.1"])
def test_why_follows_a_lock_chain_through_three_threads(guest, tracectl):
    program = guest.workload("stalls")
    trace = record(guest, f"{program} chain 1500", "--preset", "sched,syscalls", "--sample", "99",
                   "--off-cpu", "100ms")

    why = tracectl.json("why", trace, "--comm", "front", "--symbols", guest.fetch(program).parent)
    assert [link["comm"] for link in why["chain"]] == ["front", "middle", "back"]
    assert (why["cause"], why["culprit"]["comm"]) == ("running", "back")
    assert "in futex, until middle" in why["sentences"][1]
    assert any("futex" in frame for frame in why["chain"][0]["stack"])
    assert "compute" in why["chain"][2]["running_stack"]


@pytest.mark.guest(kernels=["6.1"])
def test_why_names_a_slow_disk_or_the_events_that_would(guest, tracectl):
    guest.run("modprobe null_blk gb=1 irqmode=2 completion_nsec=600000000")
    device = guest.read("/sys/block/nullb0/dev").strip()
    read = "dd if=/dev/nullb0 of=/dev/null bs=4k count=1 skip=100 iflag=direct"
    try:
        with_io = record(guest, read, "--preset", "sched,io")
        without = record(guest, read)
    finally:
        guest.run("rmmod null_blk")

    why = tracectl.json("why", with_io, "--comm", "dd")
    assert (why["cause"], why["device"]) == ("disk", device) and why["blocked_ns"] > 550 * MS
    [row] = [row for row in tracectl.json("report", "io", with_io)["devices"]
             if row["device"] == device]
    assert (row["operation"], row["count"], row["bytes"]) == ("read", 1, 4096)
    assert 550 * MS < row["max_ns"] <= why["blocked_ns"] + 100 * MS
    assert "--preset io" in tracectl.json("why", without, "--comm", "dd")["needs"]


@pytest.mark.guest(kernels=["6.12"])
def test_why_recognises_cgroup_throttling(guest, tracectl):
    stalls_as(guest, "capped", "filler")
    script = "systemd-run -u capped -p CPUQuota=20% -p CPUAffinity=1 --wait $PWD/capped spin 1500"
    why = tracectl.json("why", record(guest, script), "--unit", "capped")
    assert why["cause"] == "throttled" and why["runnable_ns"] > 30 * MS
    assert "/system.slice/capped.service" in " ".join(why["sentences"])

    # With no idle time to give it away, it takes a probe.
    guest.spawn(["taskset", "-c", "1", "nice", "-n", "19", "./filler", "spin", "100000"])
    trace = record(guest, script, "--preset", "sched", "--kprobe", "throttle_cfs_rq")
    assert tracectl.json("why", trace, "--comm", "capped")["cause"] == "throttled"


@pytest.mark.guest(kernels=["6.1"])
def test_interrupts_calls_and_memory_agree_with_the_workload_and_perfetto(guest, tracectl):
    stalls_as(guest, "grower", "glutton")
    trace = record(guest, """
        dd if=/dev/zero of=file bs=4k count=37 oflag=direct status=none
        cat /no/such/file || true
        ./grower grow 40
        systemd-run -p MemoryMax=16M -p MemorySwapMax=0 --wait $PWD/glutton grow 64 || true""",
                   "--preset", "sched,irq,io,memory,syscalls", "--buffer-per-cpu", "16M")

    calls = tracectl.json("report", "syscalls", trace, "--comm", "dd")["syscalls"]
    assert [row["count"] for row in calls if row["name"] == "write"] == [37]
    errors = tracectl.json("report", "syscalls", trace, "--comm", "cat")["errors"]
    assert ("openat", "ENOENT") in {(row["name"], row["error"]) for row in errors}
    writes = [row for row in tracectl.json("report", "io", trace, "--comm", "dd")["devices"]
              if row["operation"] == "write"]
    assert [(row["count"], row["bytes"]) for row in writes] == [(37, 37 * 4096)]

    memory = tracectl.json("report", "memory", trace)
    [grower] = [row for row in memory["processes"] if row["comm"] == "grower"]
    assert 39 * MIB < grower["peak_anon_bytes"] < 42 * MIB and grower["last_rss_bytes"] < MIB
    assert {row["comm"] for row in memory["oom_kills"]} == {"glutton"}
    assert ("glutton", "cgroup") in {(row["comm"], row["kind"]) for row in memory["reclaim"]}
    assert "killed glutton" in tracectl.json("report", trace)["findings"][0]

    ours = {row["name"] if row["kind"] == "softirq" else f"IRQ ({row['name']})":
            (row["count"], row["total_ns"])
            for row in tracectl.json("report", "irq", trace)["interrupts"]}
    assert any(name.startswith("IRQ (") for name in ours)
    assert ours == {row["name"]: (row["n"], row["ns"]) for row in trace_processor.query(trace, """
        select name, count(*) as n, sum(dur) as ns from slice
        where category = 'irq' and dur >= 0 group by name""")}
