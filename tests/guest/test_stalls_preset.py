"""The evidence that the shipped session keeps, of the whole machine."""

import json
import re

import pytest

from lib import sleeps, trace_processor
from lib.sleeps import MS, has_frame, longest
from lib.stacks import counters

MIB = 1 << 20
# A disk of its own, with a file system at /scratch/disk.
MAKE_DISK = """modprobe loop; truncate -s 128M /run/disk.img; mkfs.ext4 -q /run/disk.img
               mkdir disk; mount -o loop /run/disk.img disk; rm /run/disk.img
               basename $(findmnt -no SOURCE disk)"""
PAGE_IN = """
import mmap, os
with open("/proc/self/comm", "w") as comm:
    comm.write("pager")
fd = os.open("/scratch/disk/data", os.O_RDONLY)
os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
pages = mmap.mmap(fd, 0, prot=mmap.PROT_READ)
pages.madvise(mmap.MADV_RANDOM)
sum(pages[at] for at in range(0, 8 << 20, 1 << 20))
"""


def snapshot(guest, **options):
    guest.tracectl("snapshot", "-o", "s.pftrace", **options)
    return guest.fetch("s.pftrace")


def start_unit(guest, name, *arguments, check=True):
    guest.run(["systemd-run", "-q", "--collect", "--unit", name, *arguments], check=check)


def only(rows, **wanted):
    found = [row for row in rows if wanted.items() <= row.items()]
    assert len(found) == 1, (wanted, rows)
    return found[0]


def python(guest, name):
    return ["python3", "-S", guest.put(name, (sleeps.PROGRAM.parent / name).read_text())]


@pytest.mark.smoke
@pytest.mark.sanitized
def test_sleeps_have_their_objects_and_wakers(guest, tracectl):
    guest.start_daemon()
    ids = json.loads(guest.run(python(guest, "sleeps.py")).stdout)
    trace = snapshot(guest, user="member")
    assert tracectl.json("info", trace)["notes"] == []
    sleeps.check(tracectl.json("report", "offcpu", trace), ids, "/scratch")
    assert tracectl.json("report", "profile", trace)["hz"] == 19
    trace_processor.assert_clean(trace)


def test_sleepers_are_in_a_file_before_they_wake_and_across_a_restart(guest, tracectl):
    start_unit(guest, "sleeper", "--same-dir", *python(guest, "sleeps.py"), "--stay")
    guest.wait_for("grep -qx futex /proc/*/task/*/comm")
    pid = int(guest.run(["pgrep", "-x", "waker"]).stdout)
    guest.start_daemon()
    before = tracectl.json("report", "offcpu", snapshot(guest))
    flock = longest(before, "flock")
    assert flock["waker"] is None and flock["object"]["other_pid"] == pid
    assert longest(before, "accept")["object"]["flags"] == ["listens"]
    assert longest(before, "poll")["object"] is None, "it watches two files, and neither is ready"

    guest.systemctl("restart", "tracedd")
    guest.systemctl("stop", "sleeper")
    trace = snapshot(guest)
    info = tracectl.json("info", trace)
    # Once, and from the start of the trace, though it began before either daemon.
    flock = only(tracectl.json("report", "offcpu", trace)["stacks"], comm="flock")
    assert flock["count"] == 1 and flock["max_start_ns"] == info["start_ns"]
    assert flock["waker"]["kind"] == "task"
    assert tracectl.json("report", "evidence", trace)["cgroups"]
    trace_processor.assert_clean(trace)


def test_incidents_and_the_limits_of_cgroups(guest, tracectl):
    capped = "/system.slice/capped.service"
    guest.start_daemon()
    guest.run("mkfifo never")
    start_unit(guest, "capped", "-p", "CPUQuota=20%", "-p", "MemoryHigh=300M", "sh", "-c",
               "until [ -e /scratch/enough ]; do :; done; read line </scratch/never")
    port = int(guest.run(python(guest, "incidents.py")).stdout)
    stat = guest.run("echo 1 >cgroup.freeze; sleep 0.5; echo 0 >cgroup.freeze; >/scratch/enough;"
                     "sleep 1.5; cat cpu.stat", cwd=f"/sys/fs/cgroup{capped}").stdout
    throttled_ns = int(re.search(r"throttled_usec (\d+)", stat)[1]) * 1000
    guest.systemctl("stop", "capped")
    start_unit(guest, "greedy", "--wait", "-p", "MemoryMax=16M", "tail", "/dev/zero", check=False)

    trace = snapshot(guest)
    report = tracectl.json("report", "evidence", trace)
    incidents = report["incidents"]
    throttled = only(incidents, kind="cpu-throttled", subject=capped)
    assert throttled["total_ns"] == pytest.approx(throttled_ns, rel=0.15)
    cgroup = only(report["cgroups"], cgroup=capped)
    assert (cgroup["cpu_quota_percent"], cgroup["memory_high_bytes"]) == (20, 300 * MIB)
    assert throttled_ns / 2 < cgroup["throttled_ns"] < throttled_ns * 1.15
    assert only(report["cgroups"], cgroup="/system.slice")["cpu_ns"] >= cgroup["cpu_ns"] > 0
    for kind in "frozen", "thawed":
        only(incidents, kind=kind, subject=capped, actor_comm="bash")
    for kind in "stopped", "continued":
        only(incidents, kind=kind, comm="sleep", actor_comm="troublemaker")
    for kind in "listen-overflow", "syn-retransmit", "retransmit":
        only(incidents, kind=kind, subject=f"127.0.0.1:{port}")
    only(incidents, kind="oom-kill", comm="tail")

    rows = tracectl.json("report", "offcpu", trace)["stacks"]
    assert has_frame(only(rows, comm="sleep", state="T", syscall=None), "do_signal_stop")
    assert [row for row in rows if row["comm"] == "sh" and has_frame(row, "get_signal")]
    assert [row for row in rows if row["comm"] == "troublemaker" and row["object"]
            and row["object"]["flags"] == ["connecting"]]
    assert tracectl.json("report", "profile", trace, "--unit", "capped.service")["samples"] > 3
    trace_processor.assert_clean(trace)


def test_disks_their_users_and_the_files_that_are_waited_for(guest, tracectl):
    guest.run("modprobe -r loop", check=False)
    guest.start_daemon()
    disk = guest.run(MAKE_DISK).stdout.strip()
    guest.run("cp /bin/dd dirtier; cp /bin/dd reader; cp /bin/dd blocked;"
              "./dirtier if=/dev/zero of=disk/data bs=1M count=16; sync disk/data;"
              "./reader if=disk/data of=/dev/null bs=1M count=4 iflag=direct")
    start_unit(guest, "pager", "--wait", "-p", f"IOReadIOPSMax=/dev/{disk} 2", "python3", "-S",
               guest.put("pager.py", PAGE_IN))
    guest.run("fsfreeze -f disk; ./blocked if=/dev/null of=disk/new & sleep 2; fsfreeze -u disk;"
              "wait")

    trace = snapshot(guest)
    report = tracectl.json("report", "evidence", trace)
    assert only(report["disks"], disk=disk)["written_bytes"] >= 16 * MIB
    dirtied = only(report["disk_users"], disk=disk, comm="dirtier")["dirtied_bytes"]
    assert dirtied == pytest.approx(16 * MIB, rel=0.25)
    assert only(report["disk_users"], disk=disk, comm="reader")["read_bytes"] == 4 * MIB
    pager = only(report["cgroups"], cgroup="/system.slice/pager.service")
    assert pager["io_max"] == f"{disk} riops=2"

    sleepers = tracectl.json("report", "offcpu", trace)
    fault = longest(sleepers, "pager")
    assert (fault["state"], fault["iowait"], fault["syscall"]) == ("D", True, None)
    assert fault["stack"][-1] == "io_schedule"
    assert fault["object"].items() >= {"kind": "mapped-file", "path": "/scratch/disk/data",
                                       "mount": "/scratch/disk", "file_system": "ext4",
                                       "disk": disk}.items()
    # The module is younger than the session.
    functions = tracectl.json("report", "profile", trace)["functions"]
    names = {row["function"] for row in functions}.union(
        *(row["stack"] + (row["waker"] or row)["stack"] for row in sleepers["stacks"]))
    assert names & {"loop_process_work", "lo_complete_rq", "loop_queue_work"}
    frozen = longest(sleepers, "blocked")
    assert (frozen["syscall"], frozen["object"]["mount"]) == ("openat", "/scratch/disk")
    assert frozen["waker"]["comm"] == "fsfreeze"


def varint(number):
    low, rest = number & 0x7f, number >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


def test_a_member_s_file_has_no_address_and_no_content(guest, tracectl, tmp_path):
    guest.start_daemon()
    addresses = [int(word, 16) for word in guest.run([guest.workload("secrets")]).stdout.split()]
    trace = snapshot(guest, user="member")
    rows = tracectl.json("report", "offcpu", trace)["stacks"]
    assert only(rows, comm="taker", syscall="futex")["object"]["flags"] == ["mutex"]
    for idler in ("on-frame", "on-counter"):
        assert only(rows, comm=idler, syscall="futex")["object"]["flags"] == []
    functions = tracectl.json("report", "profile", trace, "--comm", "secrets")["functions"]
    assert only(functions, function="[jit]")["self"] > 5

    tracectl("cut", trace, "--compress", "none", "-o", "plain.pftrace")
    content = (tmp_path / "plain.pftrace").read_bytes()
    assert b"[jit]" in content and b"swordfish" not in content
    # Each without its lowest bits: as a varint, as a fixed number and as text.
    for address in addresses:
        for form in (varint(address >> 14), address.to_bytes(8, "little")[1:],
                     b"%x" % (address >> 12)):
            assert form not in content, hex(address)
    # A kernel address is a ten-byte varint, but not that of a small negative number.
    for found in re.finditer(rb"[\x80-\xff]{6}[\xe0-\xff]\xff\xff\x01", content):
        assert found[0].endswith(b"\xff" * 5 + b"\x01"), found
    assert not re.search(rb"ffff[89a-f][0-9a-f]{11}", content)

    refusal = guest.tracectl("record", "--preset", "stalls", "-d", "1s", user="member", check=False)
    assert "recording other users' stall evidence needs root" in refusal.stderr


@pytest.mark.guest(disposable=True)
def test_thousands_of_idle_threads_do_not_crowd_out_the_one_that_matters(guest, tracectl):
    """As many wake-ups as 10,000 threads make in 30 s each, which an emulator takes minutes to
    start, and twice the threads that a process may have among the pending."""
    guest.start_daemon(sessions={"flight": "[Session]\nPreset=sched stalls\nSchedSource=auto\n"})
    start_unit(guest, "crowd", "--same-dir", "-p", "TasksMax=infinity",
               guest.workload("idle_threads"), 2_000)
    guest.run("until test -e done; do sleep 1; done", timeout=300)
    trace = snapshot(guest)
    status = guest.tracectl("status", "--json").json()

    rows = tracectl.json("report", "offcpu", trace, "--comm", "victim")["stacks"]
    locks = [row for row in rows if row["syscall"] == "flock"]
    assert sorted(row["waker"] is None for row in locks) == [False, True]
    assert only(rows, syscall="read")["max_ns"] > 1000 * MS
    skipped = tracectl.json("report", "evidence", trace)["skipped"]
    assert 1_000 < skipped["long_ordinary_sleeps"] <= counters(status)["waits_skipped"]

    # Two CPUs, each with half of 100 + 50 + 50 + 50 a second, and those asleep at the end.
    info = tracectl.json("info", trace)
    seconds = (info["end_ns"] - info["start_ns"]) / 1e9 + 3
    assert tracectl.json("report", "offcpu", trace, "--unit", "crowd.service")["waits"] < (
        250 * seconds + 2048)
    assert tracectl.json("report", "offcpu", trace)["lost"] == 0
