"""Named sessions side by side: their history, their names, their access and their limits."""

import json
import signal

from lib import trace_processor
from lib.markers import FOREVER, assert_unbroken, markers_in, numbers_in, session

LIFETIME = {"task/task_newtask", "task/task_rename", "sched/sched_process_exec",
            "sched/sched_process_exit", "sched/sched_process_free", "cgroup/cgroup_attach_task"}
MARKERS = "[Session]\nPreset=none\n"


def snapshot(guest, *arguments):
    guest.tracectl("snapshot", *arguments, "-o", "snapshot.pftrace")
    return guest.fetch("snapshot.pftrace")


def refusal(guest, user, *arguments):
    result = guest.tracectl(*arguments, user=user, check=False)
    assert result.returncode in (1, 125), result.describe("was not refused")
    return result.stderr


def test_a_wrapped_ring_names_every_thread(guest, tracectl):
    guest.start_daemon(sessions={"flight": "[Session]\nRing=128K\nCompress=none\n"})
    program = guest.workload("named_threads", "-pthread")
    guest.run(["systemd-run", "--unit=old-timer", "sh", "-c", "while :; do sleep 0.1; done"])
    while session(guest.tracectl, "flight")["bytes"] < 8 * 128 * 1024:
        guest.run("hackbench -T -g 1 -f 4 -l 300")
    guest.run(["systemd-run", "--wait", "--unit=short-lived", program, "gone"])
    trace = snapshot(guest)

    assert session(guest.tracectl, "flight")["ring_used_bytes"] <= 128 * 1024
    events = [event for event in tracectl.events(trace) if event["tid"]]
    assert all(event["pid"] and event["comm"] != "<...>" for event in events)
    assert "gone" in {e["comm"] for e in tracectl.events(trace, "--unit", "short-lived.service")}
    assert tracectl.events(trace, "--unit", "old-timer.service")
    if trace_processor.available():
        trace_processor.assert_clean(trace)
        assert trace_processor.query(
            trace, "select tid from thread where tid != 0 and (name is null or upid is null) "
                   "and utid in (select utid from thread_state)") == []
        counters = {row["name"] for row in trace_processor.query(
            trace, "select name from counter_track")}
        assert {"MemAvailable", "psi.cpu.some", "cpu.times.user_ns"} <= counters


def test_reused_pids_wrappers_and_containers_are_told_apart(guest, tracectl):
    guest.start_daemon()
    guest.run("cp /bin/sleep first; cp /bin/sleep second; cp /bin/sleep 'a) R 1'")
    guest.put("wrapper", "#!/bin/sh\nexec ./second 0.05\n", mode=0o755)
    # The pause is for Perfetto, which takes a late sched_process_free for the successor's.
    pids = guest.run("for p in './first 0.05' ./wrapper; do "
                     "echo 20000 >/proc/sys/kernel/ns_last_pid; $p & echo $!; wait; sleep 1; "
                     "done").stdout.split()
    assert pids == ["20001", "20001"]

    # In each container tracectl asks for its own pid 1.
    inside = "exec tracectl record -p 1 -d 1s --preset sched -o $0.pftrace"
    for name in "one", "two":
        guest.run(["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", inside, name])
    old = guest.spawn(["./a) R 1", "100"])
    guest.wait_for(lambda: "a) R 1" in guest.read(f"/proc/{old.pid}/comm"))
    guest.tracectl("record", "-p", old.pid, "--preset", "syscalls", "-o", "old.pftrace", "--",
                   "kill", old.pid)
    assert {e["comm"] for e in tracectl.events(guest.fetch("old.pftrace"))} == {"a) R 1"}

    trace = snapshot(guest)
    names = [event["comm"] for event in tracectl.events(trace, "--tid", 20001)
             if event["tid"] == 20001]
    changes = [name for name, before in zip(names, [None] + names) if name != before]
    assert [name for name in changes if name != "bash"] == ["first", "wrapper", "second"]

    hosts = [{event["tid"] for event in tracectl.events(guest.fetch(f"{name}.pftrace"))
              if event["comm"] == "tracectl" and event["ns_pid"] == 1} for name in ("one", "two")]
    assert len(hosts[0]) == len(hosts[1]) == 1 and hosts[0] != hosts[1] and {1} not in hosts
    if trace_processor.available():
        trace_processor.assert_clean(trace)
        assert trace_processor.query(trace, "select name from process where pid = 20001 "
                                            "order by start_ts") == [{"name": "first"},
                                                                     {"name": "second"}]


def test_a_small_ring_covers_the_same_span_on_a_busy_and_a_quiet_cpu(guest, tracectl):
    guest.start_daemon(sessions={"marks": MARKERS + "Ring=256K\nCompress=none\n"})
    marker = session(guest.tracectl, "marks")["marker_path"]
    guest.spawn(["taskset", "-c", "1", "bash", "-c",
                 f"exec 3>{marker} 4<> <(:); while echo quiet >&3; do read -t 0.1 -u 4; done"])
    guest.spawn(["taskset", "-c", "0", "bash", "-c", f"exec 3>{marker} 4<> <(:); "
                 "while printf '%900s' busy >&3; do read -t 0.005 -u 4; done"])
    guest.wait_for(lambda: session(guest.tracectl, "marks")["bytes"] > 3 * 256 * 1024)

    trace = snapshot(guest, "marks")
    info, events = tracectl.json("info", trace), tracectl.events(trace, "-e", "ftrace/print")
    assert {event["cpu"] for event in events} == {0, 1}
    assert info["start_ns"] <= events[0]["ts"] and events[-1]["ts"] <= info["end_ns"]
    # Without eviction by time, the quiet CPU would reach back over the whole session.
    lifetime_ns = session(guest.tracectl, "marks")["duration_ns"]
    assert events[-1]["ts"] - events[0]["ts"] < lifetime_ns * 2 / 3


def test_eight_sessions_and_trace_cmd_each_get_their_own_events(guest, tracectl):
    wanted = ["sched/sched_switch", "sched/sched_waking", "irq/softirq_entry", "kmem/rss_stat",
              "timer/hrtimer_start", "signal/signal_generate", "syscalls/sys_enter_openat",
              "sched/sched_process_wait"]
    guest.start_daemon(sessions={f"s{i}": f"[Session]\nEvent={event}\nRing=4M\nBufferPerCpu=1M\n"
                                 for i, event in enumerate(wanted)})
    # Not `trace-cmd record`, which may miss a command that ends before its readers have started.
    guest.run("trace-cmd start -e sched:sched_process_fork && ls && ls && trace-cmd stop && "
              "trace-cmd extract -t -o peer.dat && echo 0 >/sys/kernel/tracing/events/enable")
    assert "sched_process_fork" in guest.run("trace-cmd report peer.dat").stdout

    for i, event in enumerate(wanted):
        info = tracectl.json("info", snapshot(guest, f"s{i}"))
        assert info["event_counts"].keys() - LIFETIME == {event}
        assert info["lost"] == 0


def test_access(guest):
    guest.start_daemon(config="[Daemon]\nDenyEvents=kmem\nMaxUserSessions=2\n")
    assert "group" in refusal(guest, "outsider", "status")
    guest.run("chmod 666 /run/tracedd/tracedd.sock")
    assert "group" in refusal(guest, "outsider", "status")

    other = guest.spawn(["sleep", "100"], user="member2")
    for selection in (["--preset", "syscalls"], ["--preset", "syscalls", "-p", other.pid],
                      ["--cmdlines"], ["--sample", "99"], ["--kprobe", "vfs_read"],
                      ["-e", "sched_switch", "--filter", 'next_comm.ustring ~ "a*"']):
        assert "root" in refusal(guest, "member", "record", "-d", "1s", *selection)
    own = ["record", "--only", "-e", "sys_enter_openat", "--filter", 'filename.ustring ~ "/x*"',
           "--", "true"]
    assert "no-new-privs" in refusal(guest, "member", *own)
    assert "DenyEvents" in refusal(guest, "member", "record", "-d", "1s", "--preset", "memory")
    assert "root" in refusal(guest, "member", "start", "spy", "--trigger", "event:tracedd_1/p")
    assert "UserMemoryBudget" in refusal(guest, "member", "start", "big", "--ring", "512M")

    guest.tracectl("record", "--only", "--preset", "syscalls", "--cmdlines", "-o", "own.pftrace",
                   "--", "true", user="member")
    info = guest.tracectl("info", "--json", "own.pftrace").json()
    assert info["sensitive"] == ["system calls", "arguments"]
    guest.tracectl("snapshot", "-o", "flight.pftrace", user="member")
    assert "root" in refusal(guest, "member", "stop", "flight")

    guest.run("tracectl start a --ring 1M && tracectl start b --ring 1M", user="member")
    assert "limit is 2" in refusal(guest, "member", "start", "c")
    assert "another user" in refusal(guest, "member2", "snapshot", "a")
    assert "another user" in refusal(guest, "member2", "stop", "a")
    guest.tracectl("stop", "a", user="member")
    [saved] = guest.tracectl("list", "--json", user="member").json()["traces"]
    assert guest.tracectl("list", "--json", user="member2").json()["traces"] == []
    assert "another user" in refusal(guest, "member2", "fetch", saved["id"])
    assert "another user" in refusal(guest, "member2", "start", "a")

    entries = [json.loads(line) for line in guest.journal(output="json").splitlines()]
    audit = [(entry["TRACEDD_ACTION"], entry["TRACEDD_SELECTION"]) for entry in entries
             if entry.get("TRACEDD_UID") == "1001"]
    assert [action for action, _ in audit] == ["record", "snapshot", "start", "start", "stop"]
    assert "--preset syscalls" in audit[0][1]


FLOOD = """
import socket, time
held = []
for i in range(300):
    held.append(socket.socket(socket.AF_UNIX))
    held[-1].connect("/run/tracedd/tracedd.sock")
print(held[-1].recv(1000), flush=True)
time.sleep(1000)
"""


def test_bad_neighbours_cost_other_sessions_nothing(guest, tracectl):
    guest.run("mkdir -p /var/lib/tracedd && mount -t tmpfs -o size=1M none /var/lib/tracedd && "
              "head -c 1M /dev/zero >/var/lib/tracedd/ballast")
    guest.start_daemon(sessions={"marks": MARKERS, "files": MARKERS + "RotateTime=1s\n",
                                 "tiny": MARKERS + "Ring=256K\nCompress=none\n"})
    paths = [session(guest.tracectl, name)["marker_path"] for name in ("marks", "files", "tiny")]
    writer = guest.spawn([guest.workload("markers"), 200, FOREVER, *paths])

    def written():
        return session(guest.tracectl, "tiny")["bytes"]

    guest.wait_for(lambda: written() > 256 * 1024)
    guest.run("mkfifo go")
    slow = guest.spawn("tracectl snapshot tiny -o - | { read <go; cat >slow.pftrace; }")
    guest.spawn("tracectl record --compress none -o - | sleep 1000")
    flood = guest.spawn(["python3", "-c", FLOOD], user="member")
    guest.wait_for(lambda: "limit is 32" in flood.output().stdout, "the flood's refusal")
    before = written()
    guest.wait_for(lambda: written() > before + 512 * 1024, "the ring to wrap")
    guest.wait_for(lambda: "no space" in guest.journal())

    guest.run("echo >go; rm /var/lib/tracedd/ballast")
    slow.wait()
    writer.send_signal(signal.SIGTERM)
    count = int(writer.wait().stdout)
    assert_unbroken(numbers_in(tracectl, guest.fetch("slow.pftrace")))
    assert_unbroken(numbers_in(tracectl, snapshot(guest, "marks")), 0, count)

    # The full disk cost even its own session nothing, as the backlog lasted.
    guest.tracectl("stop", "files")
    files = map(guest.fetch, sorted(guest.glob("/var/lib/tracedd/files/*.pftrace")))
    assert_unbroken([n for file in files for n in numbers_in(tracectl, file)], 0, count)


def test_a_runaway_session_is_paused_marked_and_resumed(guest, tracectl):
    guest.start_daemon(config="[Daemon]\nMaxRate=2000\n",
                       sessions={"marks": MARKERS + "MaxRate=9999\n"})
    writer = guest.spawn([guest.workload("markers"), 20, FOREVER,
                          session(guest.tracectl, "marks")["marker_path"]])
    guest.wait_for(lambda: session(guest.tracectl, "marks")["counters"]["pauses"] >= 2)
    writer.send_signal(signal.SIGTERM)
    writer.wait()

    trace = snapshot(guest, "marks")
    info, markers = tracectl.json("info", trace), markers_in(tracectl, trace)
    assert "2,000" in " ".join(info["notes"])
    jumps = [(a, b) for a, b in zip(markers, markers[1:]) if b["n"] != a["n"] + 1]
    assert jumps
    for before, after in jumps:
        assert any(gap["reason"] == "paused" and gap["from_ns"] <= after["ts"] and
                   gap["to_ns"] >= before["ts"] for gap in info["gaps"])
