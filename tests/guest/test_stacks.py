"""Off-CPU stacks, and sampling the whole machine, under the shipped unit."""

import pytest

from lib import trace_processor
from lib.stacks import build_id, counters, folded, share_in_call_tree, weight_with

MS = 1_000_000


def start_unit(guest, unit, *command):
    guest.run(["systemd-run", "-q", "--nice=19", "--unit", unit, *command])


def wait_for_samples(guest, more):
    def samples():
        return guest.tracectl("status", "--json").json()["sessions"][0]["samples"]

    target = samples() + more
    guest.wait_for(lambda: samples() >= target, f"{more} more samples")


def snapshot(guest, *arguments):
    guest.tracectl("snapshot", "s", *arguments, "-o", "s.pftrace")
    return guest.fetch("s.pftrace")


def symbols(*programs):
    """The guest's copies of the workloads are not at their paths here."""
    return [word for program in programs for word in ("--symbols", program.parent)]


def wait_under(report, function):
    [wait] = [wait for wait in report["stacks"] if function in wait["stack"]]
    return wait


def test_a_sleep_and_a_lock_have_their_durations_stacks_and_wakers(guest, tracectl):
    guest.start_daemon(sessions={})
    program = guest.compile("waits")
    output = guest.tracectl("record", "--only", "--off-cpu", "150ms", "-o", "t.pftrace", "--",
                            guest.workload("waits")).stdout
    sleep_ns, lock_ns = map(int, output.split())
    trace = guest.fetch("t.pftrace")
    report = tracectl.json("report", "offcpu", trace, *symbols(program))

    # A guest can lose its CPU for a while between starting a timer and going to sleep.
    sleep = wait_under(report, "known_sleep")
    assert sleep["count"] == 1 and 200 * MS <= sleep["total_ns"] <= sleep_ns
    assert "main" in sleep["stack"] and "do_nanosleep" in sleep["stack"]
    assert sleep["stack"][-1] == "__schedule"
    assert sleep["waker"]["kind"] == "interrupt" and "hrtimer_wakeup" in sleep["waker"]["stack"]

    lock = wait_under(report, "wait_for_lock")
    assert lock["count"] == 1 and 300 * MS <= lock["total_ns"] <= lock_ns
    assert lock["waker"]["comm"] == "holder"
    assert "hold_lock" in lock["waker"]["stack"] and "futex_wake" in lock["waker"]["stack"]
    print(f"sleep {sleep['total_ns']} of {sleep_ns} ns, lock {lock['total_ns']} of {lock_ns} ns")

    assert not any("short_naps" in wait["stack"] for wait in report["stacks"])
    assert {wait["pid"] for wait in report["stacks"]} == {sleep["pid"]}
    text = tracectl("report", "offcpu", trace, *symbols(program)).stdout
    assert "frame pointers" in text and "woken by holder" in text
    assert weight_with(folded(tracectl, trace, *symbols(program)), "known_sleep") >= 200_000
    trace_processor.assert_clean(trace)


@pytest.mark.sanitized
def test_a_unit_is_followed_and_a_snapshot_has_its_unfinished_wait(guest, tracectl):
    guest.start_daemon(sessions={})
    busy, waits = guest.workload("call_tree"), guest.workload("waits")
    start_unit(guest, "other", busy, "600")
    guest.tracectl("start", "s", "--unit", "api.service", "--sample", "199", "--off-cpu", "50ms")
    start_unit(guest, "api", "sh", "-c", f"{busy} 600 & until [ -e /scratch/go ]; do sleep 1; "
               f"done; exec {waits} forever >/scratch/done")
    wait_for_samples(guest, 50)
    guest.put("go", "")
    guest.wait_for("test -s done")
    wait_for_samples(guest, 50)

    trace = snapshot(guest)
    profile = tracectl.json("report", "profile", trace, "--by", "unit")
    assert {unit["unit"] for unit in profile["units"]} - {"[no unit]"} == {"api.service"}
    assert profile["units"][0]["percent"] > 95
    report = tracectl.json("report", "offcpu", trace, "--by", "unit",
                           *symbols(guest.compile("waits")))
    assert [unit["unit"] for unit in report["units"]] == ["api.service"]
    assert wait_under(report, "wait_forever")["waker"] is None


def test_a_ring_keeps_samples_and_mappings_through_wrapping_and_restarts(guest, tracectl):
    guest.start_daemon(sessions={})
    program = guest.compile("call_tree", "-fomit-frame-pointer")
    start_unit(guest, "busy", guest.put("call_tree", program), "600")
    guest.tracectl("start", "s", "--preset", "none", "--sample", "199", "--stacks", "dwarf",
                   "--ring", "1M", "--compress", "none", "-e", "raw_syscalls")
    wait_for_samples(guest, 100)
    first_ns = tracectl.json("info", snapshot(guest))["start_ns"]
    assert guest.run("ps -o user:20= -C tracedd-unwind").stdout.split() == ["tracedd-unwind"]

    guest.run("dd if=/dev/zero of=/dev/null bs=1 count=10000")
    wait_for_samples(guest, 100)
    wrapped = snapshot(guest)
    assert tracectl.json("info", wrapped)["start_ns"] > first_ns
    stacks = folded(tracectl, wrapped, "--comm", "call_tree", *symbols(program))
    assert share_in_call_tree(stacks) > 0.8

    guest.tracectl("stop", "s", "--discard")
    guest.tracectl("start", "s", "--preset", "none", "--sample", "199")
    wait_for_samples(guest, 50)
    for how in "systemctl restart tracedd", "systemctl kill -s KILL tracedd":
        old_pid = guest.daemon_pid()
        guest.run(how)
        guest.wait_for(lambda: guest.daemon_pid() not in (0, old_pid))
        guest.wait_for("tracectl status s")
        wait_for_samples(guest, 50)

    trace = snapshot(guest)
    gaps = [gap for gap in tracectl.json("info", trace)["gaps"] if gap["source"] == "samples"]
    assert [gap["reason"] for gap in gaps] == ["restart", "restart"]
    start_ns = tracectl.json("info", trace)["start_ns"]
    for side in (["--to", f"+{(gaps[0]['from_ns'] - start_ns) // MS}ms"],
                 ["--from", f"+{(gaps[1]['to_ns'] - start_ns) // MS}ms"]):
        assert weight_with(folded(tracectl, trace, *side, *symbols(program)), "spin") > 0
    assert "2 gaps (restart)" in tracectl("report", "profile", trace).stdout
    trace_processor.assert_clean(trace, allow=["ftrace_cpu_has_data_loss"])


START = "tracectl start s --preset none --sample 199 --cpus 1"


@pytest.mark.guest(kernels=["6.12"])
@pytest.mark.parametrize("script", [f"{START}; echo 0 >online; echo 1 >online",
                                    f"echo 0 >online; {START}; echo 1 >online"],
                         ids=["left after the start", "left just before"])
def test_sampling_resumes_on_a_cpu_that_returns(guest, tracectl, script):
    guest.start_daemon(sessions={})
    guest.run(f"set -e; {script}", cwd="/sys/devices/system/cpu/cpu1")
    start_unit(guest, "busy", "taskset", "-c", "1", guest.workload("call_tree"), "600")
    wait_for_samples(guest, 200)
    trace = snapshot(guest)
    assert weight_with(folded(tracectl, trace, *symbols(guest.compile("call_tree"))), "spin") > 0
    assert any(gap["source"] == "samples" and gap["cpu"] == 1 and gap["reason"] == "offline"
               for gap in tracectl.json("info", trace)["gaps"])


def test_one_path_is_another_file_in_a_container(guest, tracectl):
    guest.start_daemon(sessions={})
    inside, outside = (guest.compile("call_tree", f"-DSPIN=spin_{x}") for x in ("in", "out"))
    guest.run("mkdir lower empty app")
    guest.put("lower/app", inside)
    guest.put("app/app", outside)
    boxed = ["unshare", "-m", "sh", "-c", "cd /scratch; mount -t overlay -o lowerdir=lower:empty "
             "overlay app && exec /scratch/app/app 600"]

    # Those that are older than the session are read from /proc; the kernel reports the last.
    start_unit(guest, "host", "/scratch/app/app", "600")
    start_unit(guest, "early", *boxed)
    guest.wait_for("test $(pgrep -cx app) = 2")
    guest.tracectl("start", "s", "--preset", "none", "--sample", "199", "--keep-binaries")
    start_unit(guest, "late", *boxed)
    guest.wait_for("test $(pgrep -cx app) = 3")
    wait_for_samples(guest, 100)

    trace = snapshot(guest)
    for unit, right in ("host", "spin_out"), ("early", "spin_in"), ("late", "spin_in"):
        stacks = folded(tracectl, trace, "--unit", f"{unit}.service", *symbols(inside, outside))
        assert {name for name in ("spin_in", "spin_out") if weight_with(stacks, name)} == {right}
    guest.wait_for(["test", "-e", f"/var/lib/tracedd/.binaries/{build_id(inside)}"])
    assert counters(guest.tracectl("status", "--json").json())["binaries_not_kept"] == 0


@pytest.mark.guest(kernels=["6.1"])
def test_without_bpf_or_kernel_addresses_the_rest_is_recorded(guest, tracectl):
    guest.run("mkdir -p /run/systemd/system/tracedd.service.d; sysctl kernel.kptr_restrict=2")
    guest.put("/run/systemd/system/tracedd.service.d/no-bpf.conf",
              "[Service]\nSystemCallFilter=~bpf\n")
    guest.systemctl("daemon-reload")
    guest.start_daemon(sessions={})
    result = guest.tracectl("record", "--only", "--sample", "499", "--off-cpu", "10ms", "-o",
                            "t.pftrace", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M",
                            "count=10")
    assert "off-CPU stacks are not recorded" in result.stderr and "kptr_restrict" in result.stderr
    assert guest.read("/proc/sys/kernel/kptr_restrict") == "2\n"

    trace = guest.fetch("t.pftrace")
    functions = tracectl.json("report", "profile", trace)["functions"]
    assert {row["function"] for row in functions if row["module"] == "kernel"} == {"[kernel]"}
    assert "off-CPU stacks are not recorded" in tracectl("report", "offcpu", trace).stdout
