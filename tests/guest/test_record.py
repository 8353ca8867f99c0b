"""`tracectl record` on real kernels, judged by Perfetto and by the kernel's own text trace."""

import collections
import re
import signal

import pytest

from lib import trace_processor
from lib.markers import FOREVER, assert_unbroken, markers_in, numbers_in, session

TRACING = "/sys/kernel/tracing"
TEXT_LINE = re.compile(r"\s*(?P<comm>.*)-(?P<tid>\d+)\s+\[(?P<cpu>\d+)\] \S+\s+"
                       r"(?P<seconds>\d+\.\d+): (?P<name>\w+): (?P<body>.*)")
# How the kernel prints each event, from our fields and names.
BODIES = {
    "sched/sched_switch": "prev_comm={prev_comm} prev_pid={prev_pid} prev_prio={prev_prio} "
                          "prev_state={names[prev_state]} ==> next_comm={next_comm} "
                          "next_pid={next_pid} next_prio={next_prio}",
    "sched/sched_waking": "comm={comm} pid={pid} prio={prio} target_cpu={target_cpu:03}",
    "sched/sched_wakeup_new": "comm={comm} pid={pid} prio={prio} target_cpu={target_cpu:03}",
    "sched/sched_migrate_task": "comm={comm} pid={pid} prio={prio} orig_cpu={orig_cpu} "
                                "dest_cpu={dest_cpu}",
    "task/task_newtask": "pid={pid} comm={comm} clone_flags={clone_flags:x} "
                         "oom_score_adj={oom_score_adj}",
    "task/task_rename": "pid={pid} oldcomm={oldcomm} newcomm={newcomm} "
                        "oom_score_adj={oom_score_adj}",
}


def start_recording(guest, *arguments):
    """Returns the client and its session's status, once it is recording."""
    client = guest.spawn(["tracectl", "record", *arguments])

    def stream():
        assert client.poll() is None, client.output().stderr
        sessions = guest.tracectl("status", "--json").json()["sessions"]
        return next((status for status in sessions if status["kind"] == "stream"), None)

    return client, guest.wait_for(stream, "the recording")


def finish(client, **options):
    client.send_signal(signal.SIGINT)
    return client.wait(**options)


def test_hackbench_imports_cleanly_with_its_names_and_states(guest, tracectl):
    guest.start_daemon()
    guest.tracectl("record", "-o", "t.pftrace", "--", "hackbench", "-g", "1", "-l", "20")
    trace = guest.fetch("t.pftrace")

    info = tracectl.json("info", trace)
    assert info["lost"] == 0 and not info["truncated"]
    events = tracectl.events(trace)
    born, ended = ({event["fields"]["pid"] for event in events if event["event"] == name}
                   for name in ("task/task_newtask", "sched/sched_process_free"))
    # A task from before the recording can be gone before /proc is read.
    assert {event["tid"] for event in events if event["pid"] is None} <= {0} | (ended - born)
    assert len({event["tid"] for event in events if event["comm"] == "hackbench"}) == 41

    if trace_processor.available():
        trace_processor.assert_clean(trace)
        assert trace_processor.scalar(trace, "select count(*) from ftrace_event") == info["events"]
        assert trace_processor.scalar(
            trace, "select count(*) from thread join process using (upid) "
                   "where thread.name = 'hackbench' and process.name = 'hackbench'") == 41
        theirs = trace_processor.query(
            trace, "select end_state, count(*) as n from sched join thread using (utid) "
                   "where tid != 0 and name = 'hackbench' and dur >= 0 group by end_state")
        tids = {event["tid"] for event in events if event["comm"] == "hackbench"}
        ours = collections.Counter(event["names"]["prev_state"] for event in events
                                   if event["event"] == "sched/sched_switch"
                                   and event["tid"] in tids)
        assert {row["end_state"]: row["n"] for row in theirs} == ours
        assert ours["S"] > 0


def kernel_text_events(text):
    for match in map(TEXT_LINE.fullmatch, text.splitlines()):
        if match:
            yield {"cpu": int(match["cpu"]), "tid": int(match["tid"]), "name": match["name"],
                   "ns": float(match["seconds"]) * 1e9, "body": match["body"]}


def our_text_events(events):
    for event in events:
        if event["event"] in BODIES:
            form = BODIES[event["event"]]
            if "pid" not in event["fields"]:  # as in task_rename, on some kernels
                form = form.removeprefix("pid={pid} ")
            body = form.format(names=event["names"], **event["fields"])
            yield {"cpu": event["cpu"], "tid": event["tid"], "name": event["event"].split("/")[1],
                   "ns": event["ts"], "body": body}


def streams_of(events):
    """An interrupt may come between the two instances' writes of a task event, but the scheduler's
    are written with interrupts off. So only those have one order."""
    streams = collections.defaultdict(list)
    for event in events:
        streams[event["cpu"], event["name"].split("_")[0]].append(event)
    return streams


@pytest.mark.parametrize("drain", [pytest.param("best", marks=pytest.mark.smoke), "epoll"])
def test_print_agrees_with_the_kernels_text_trace(guest, tracectl, drain):
    if drain == "epoll":
        guest.put("/run/systemd/system/tracedd.service.d/no-uring.conf",
                  "[Service]\nSystemCallFilter=~io_uring_setup\n")
        guest.systemctl("daemon-reload")
    guest.start_daemon(sessions={})
    expected = "io_uring" if drain == "best" and guest.version >= (6, 1) else "epoll"
    assert guest.tracectl("status", "--json").json()["drain"] == expected

    program = guest.workload("named_threads", "-pthread")
    guest.run("mkfifo go")
    workload = guest.spawn(f"exec {program} first 'with space' 'a) R 1' fifteen-letters <go")
    guest.wait_for(lambda: "S" in guest.read(f"/proc/{workload.pid}/stat").split()[2])
    peer = f"{TRACING}/instances/peer"
    try:
        guest.run(f"mkdir {peer} && cd {peer} && echo boot >trace_clock && "
                  f"echo {workload.pid} >set_event_pid && echo 1 >options/event-fork && "
                  f"echo {' '.join(name.replace('/', ':') for name in BODIES)} >set_event")
        client, _ = start_recording(guest, "-p", workload.pid, "-e", ",".join(BODIES),
                                    "-o", "t.pftrace")
        guest.run(": >go")
        workload.wait()
        finish(client)
        theirs = streams_of(kernel_text_events(guest.read(f"{peer}/trace")))
    finally:
        guest.run(["rmdir", peer])

    trace = guest.fetch("t.pftrace")
    ours = streams_of(our_text_events(tracectl.events(trace)))
    assert sum(map(len, ours.values())) > 800
    assert ours.keys() == theirs.keys()

    def gist(event):
        # Before 5.18 each instance reads the state anew, and a waker may change it in between.
        racy = r"(?<=prev_state=)[RSD] " if guest.version < (5, 18) else "^$"
        return event["tid"], event["name"], re.sub(racy, "", event["body"])

    for key, stream in ours.items():
        assert list(map(gist, stream)) == list(map(gist, theirs[key]))
        # An emulated CPU may be held up between the two stamps, but not usually.
        errors = sorted(abs(a["ns"] - b["ns"]) for a, b in zip(stream, theirs[key]))
        assert errors[len(errors) // 2] < 1e6 and errors[-1] < 1e9
    trace_processor.assert_clean(trace)


def test_loss_is_reported_everywhere_and_matches_the_kernels_count(guest, tracectl):
    guest.start_daemon(sessions={})
    client, status = start_recording(guest, "--preset", "none", "--buffer-per-cpu", "64K",
                                     "--strict", "-o", "t.pftrace")
    instance = status["marker_path"].removesuffix("/trace_marker")
    program, pid = guest.workload("markers"), guest.daemon_pid()
    guest.run(f"kill -STOP {pid}; {program} 0 20000 {instance}/trace_marker; kill -CONT {pid}")
    guest.wait_for(lambda: guest.tracectl("status", "--json").json()["sessions"][0]["lost"])
    overrun = sum(int(re.search(r"^overrun: (\d+)", guest.read(path), re.M)[1])
                  for path in guest.glob(f"{instance}/per_cpu/cpu*/stats"))

    result = finish(client, check=False)
    trace = guest.fetch("t.pftrace")
    assert result.returncode == 3
    assert overrun > 10000 and f"{overrun} events" in result.stderr.replace(",", "")
    assert tracectl.json("info", trace)["lost"] == overrun
    assert numbers_in(tracectl, trace)[-1] == 19999
    if trace_processor.available():
        assert set(trace_processor.problems(trace)) == {"ftrace_cpu_has_data_loss"}


def test_each_failure_is_explained_and_leaves_no_instance(guest):
    guest.start_daemon(sessions={})
    guest.run("mkdir small && mount -t tmpfs -o size=16k none small")
    busy = ["--", "hackbench", "-g", "1", "-l", "30"]

    full = guest.tracectl("record", "--compress", "none", "-o", "small/t.pftrace", *busy,
                          check=False)
    assert full.returncode == 125 and "No space left" in full.stderr
    assert guest.instances() == []

    closed = guest.run("tracectl record -d 60s -o - | head -c 1; exit ${PIPESTATUS[0]}",
                       check=False)
    assert closed.returncode == 1 and "pipe" in closed.stderr.lower()
    assert guest.instances() == []

    client, _ = start_recording(guest, "-o", "killed.pftrace")
    client.kill()
    guest.wait_for(lambda: guest.instances() == [], "the instance to go")
    guest.wait_for(lambda: "went away" in guest.journal(), "the warning")

    guest.systemctl("stop", "tracedd")
    denied = guest.tracectl("record", "-d", "1s", user="outsider", check=False)
    assert denied.returncode == 1 and re.search("root|sudo", denied.stderr)
    assert guest.instances() == []


@pytest.mark.guest(disposable=True)
def test_a_stopped_service_stays_stopped_and_root_needs_no_tracefs_mount(guest, tracectl):
    guest.start_daemon()
    guest.systemctl("stop", "tracedd")
    guest.run(f"umount -l {TRACING}; umount -l /sys/kernel/debug; true")
    assert guest.tracectl("snapshot", check=False).returncode == 1

    guest.tracectl("record", "-o", "private.pftrace", "--", "sleep", "0.1")
    assert guest.daemon_pid() == 0
    assert tracectl.json("info", guest.fetch("private.pftrace"))["events"] > 0

    guest.systemctl("start", "tracedd")
    guest.run(f"echo hello >{session(guest.tracectl, 'flight')['marker_path']}")
    guest.tracectl("snapshot", "-o", "service.pftrace")
    assert "hello" in tracectl("print", guest.fetch("service.pftrace")).stdout


def test_unusable_tracefs_is_explained_without_a_restart_loop(guest):
    guest.put("/run/systemd/system/tracedd.service.d/read-only.conf",
              f"[Service]\nReadOnlyPaths={TRACING} -/sys/kernel/debug\n"
              "SystemCallFilter=~fsopen\n")
    guest.systemctl("daemon-reload")
    assert guest.systemctl("start", "tracedd", check=False).returncode != 0
    assert "read-only" in guest.journal()
    shown = guest.systemctl("show", "-p", "NRestarts,ActiveState", "tracedd").stdout.split()
    assert sorted(shown) == ["ActiveState=failed", "NRestarts=0"]


def test_tracing_system_calls_does_not_feed_on_itself(guest, tracectl):
    guest.start_daemon(sessions={})
    guest.tracectl("record", "--preset", "syscalls", "--buffer-per-cpu", "64K", "-d", "2s",
                   "-o", "t.pftrace")
    events = tracectl.events(guest.fetch("t.pftrace"), "-e", "raw_syscalls")
    names = collections.Counter(event["comm"] for event in events)
    assert names["tracectl"] > 0
    assert names["tracedd-drain"] == 0
    # An output's thread is not filtered out, but writes only once a tick.
    assert names["tracedd"] + names["tracedd-output"] < 300


def test_a_cpu_is_recorded_when_it_comes_and_when_it_returns(guest, tracectl):
    switch = "/sys/devices/system/cpu/cpu1/online"
    guest.put(switch, "0")
    guest.start_daemon(sessions={"marks": "[Session]\nPreset=none\n"})
    marker = session(guest.tracectl, "marks")["marker_path"]

    def ticks_pass():
        history = session(guest.tracectl, "marks")["history_ns"]
        guest.wait_for(lambda: session(guest.tracectl, "marks")["history_ns"] > history + 1e9)

    guest.run(f"echo 1 >{switch}; taskset -c 1 echo n=0 at=0 >{marker}; echo 0 >{switch}")
    ticks_pass()
    guest.run(f"echo 1 >{switch}; taskset -c 1 echo n=1 at=0 >{marker}")
    ticks_pass()
    guest.put(switch, "0")
    ticks_pass()
    guest.run(f"echo 1 >{switch}; taskset -c 1 echo n=2 at=0 >{marker}")
    guest.tracectl("snapshot", "marks", "-o", "t.pftrace")

    trace = guest.fetch("t.pftrace")
    assert [(m["n"], m["cpu"]) for m in markers_in(tracectl, trace)] == [(0, 1), (1, 1), (2, 1)]
    gaps = tracectl.json("info", trace)["gaps"]
    assert gaps and all(gap["cpu"] == 1 and "offline" in gap["reason"] for gap in gaps)


@pytest.mark.slow
@pytest.mark.guest(cpus=16, kernels=["6.12"])
def test_sixteen_cpus_are_shared_among_drain_threads(guest, tracectl):
    guest.start_daemon(sessions={"marks": "[Session]\nPreset=sched\n"})
    threads = [guest.read(path) for path in guest.glob(f"/proc/{guest.daemon_pid()}/task/*/comm")]
    assert threads.count("tracedd-drain\n") == 4

    marker = session(guest.tracectl, "marks")["marker_path"]
    guest.run([guest.workload("markers"), 10, 2000, marker])
    guest.tracectl("snapshot", "marks", "-o", "t.pftrace")
    trace = guest.fetch("t.pftrace")
    markers = markers_in(tracectl, trace)
    assert_unbroken([marker["n"] for marker in markers], 0, 2000)
    assert all(marker["cpu"] == marker["n"] // 16 % 16 for marker in markers)
    trace_processor.assert_clean(trace)

    # A write to a CPU's own file may wait for a grace period, which would add up.
    guest.systemctl("stop", "tracedd")
    guest.run("strace -f --seccomp-bpf -e trace=openat -o calls tracectl record -d 1ms -o t")
    opened = [line for line in guest.read("calls").splitlines() if "per_cpu/" in line]
    assert sum("trace_pipe_raw" in line for line in opened) == 16
    assert all("O_RDONLY" in line for line in opened)


def test_tail_is_live_and_in_time_order_across_cpus(guest):
    guest.start_daemon(sessions={})
    tail = guest.spawn(["tracectl", "tail", "--preset", "markers", "--json"])
    [status] = guest.wait_for(lambda: guest.tracectl("status", "--json").json()["sessions"])
    writer = guest.spawn([guest.workload("markers"), 500, FOREVER, status["marker_path"]])
    guest.wait_for(lambda: tail.output().stdout.count("\n") > 2000, "live output")
    writer.send_signal(signal.SIGTERM)
    count = int(writer.wait().stdout)

    events = finish(tail).json_lines()
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)
    assert_unbroken([int(event["fields"]["buf"].split()[0][2:]) for event in events
                     if event["event"] == "ftrace/print"], 0, count)
