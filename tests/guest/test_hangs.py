"""Something that the daemon depends on hangs. With the shipped files, `status` and `snapshot`
answer throughout, and a restart is not held up. The `guest` fixture checks the control thread."""

import contextlib
import re

import pytest

from guest.test_stall_log import LOG, start
from lib import hangs, sick_spool

# Far more than any step takes, and less than the watchdog or systemd's patience with a stop.
TIMEOUT_S = 50


def ask(guest, *arguments):
    return guest.tracectl(*arguments, timeout=TIMEOUT_S)


def assert_answers(guest):
    sessions = ask(guest, "status", "--json").json()["sessions"]
    assert "flight" in [each["name"] for each in sessions]
    ask(guest, "snapshot", "-o", "t.pftrace")


def assert_restarts(guest):
    before = ask(guest, "status", "--json").json()["sessions"][0]["events"]
    guest.systemctl("restart", "tracedd", timeout=TIMEOUT_S)
    assert ask(guest, "status", "--json").json()["sessions"][0]["events"] >= before
    assert_answers(guest)


def of_queue(guest, metric, queue):
    line = rf'^{metric}{{queue="tracedd-{queue}"}} (\S+)'
    found = re.search(line, ask(guest, "metrics").stdout, re.M)
    return float(found[1]) if found else 0


def given_up(guest, queue):
    return of_queue(guest, "tracedd_jobs_given_up_total", queue)


def wait_until_held(guest, queue):
    guest.wait_for(lambda: of_queue(guest, "tracedd_job_longest_running_seconds", queue) > 2,
                   f"the queue {queue} to be held")


def stage_stall(guest):
    """Returns once the daemon has explained it."""
    start(guest, "nightly", "flock", "/run/state", "sh", "-c", "touch /scratch/held; exec sleep 1d")
    guest.wait_for(lambda: guest.glob("held"), "the lock")
    start(guest, "mailer", "flock", "/run/state", "true")
    guest.wait_for(lambda: 'unit="mailer.service",mechanism="file-lock"' in
                   ask(guest, "metrics").stdout, "the stall to be explained")


def threads_in(guest, tracectl, path):
    return tracectl.json("report", "sched", guest.fetch(path))["threads"]


def test_the_journal_the_bus_and_the_user_database_hang(guest):
    guest.start_daemon()
    # setpriv would look the user up.
    group = guest.run(["getent", "group", "tracedd"]).stdout.split(":")[2]
    snapshot = ["python3", "-IS", "-c", f"import os; os.setgid({group}); os.setuid(1001); "
                "os.execlp('tracectl', 'tracectl', 'snapshot', '-o', 'member.pftrace')"]
    with hangs.stopped_journald(guest), hangs.stopped_bus(guest), hangs.hung_user_database(guest):
        ask(guest, "start", "units", "--preset", "none", "--trigger", "unit-failed:*.service")
        guest.run(snapshot, timeout=TIMEOUT_S)
        assert "units" in ask(guest, "status").stdout  # The text names each session's owner.
        ask(guest, "stop", "units", "--discard")
        assert_answers(guest)
        guest.wait_for(lambda: given_up(guest, "lookup") > 0, "the lookup's deadline")
    # The lines were only late, and the member's went without a name.
    guest.wait_for(lambda: "snapshot flight by an unnamed user (uid 1001," in guest.journal())


def test_processes_hang_on_their_binary_and_their_mmap_lock(guest, tracectl):
    guest.start_daemon()
    with hangs.binary_on_hung_mount(guest), hangs.stuck_mmap_lock(guest):
        recording = guest.spawn(["tracectl", "record", "--sample", "49", "--cmdlines", "-d", "3s",
                                 "-o", "r.pftrace"])
        ask(guest, "status")
        recording.wait(TIMEOUT_S)
        assert given_up(guest, "proc") > 0 and given_up(guest, "files") >= 2
        assert_answers(guest)

    # It cost only their arguments and user frames.
    trace = guest.fetch("r.pftrace")
    for name in "hung-binary", "hung-mmap":
        scope = ["--comm", name, "--unit", "test-agent.service"]
        assert tracectl.json("report", "profile", trace, *scope)["samples"] > 0
    assert tracectl.json("info", trace)["lost"] == 0
    # The daemon's own system calls pass through its seccomp filter, which has no name.
    assert "bpf_prog_" not in tracectl("export", trace, "--format", "folded", "-o", "-").stdout


@pytest.mark.slow
def test_a_clients_descriptors_hang(guest):
    guest.start_daemon()
    with hangs.lingering_descriptor(guest), hangs.snapshot_to_hung_mount(guest):
        assert_answers(guest)
        wait_until_held(guest, "close")
        # The explainer would hang if it inherited that file, and closed it.
        stage_stall(guest)


def test_no_hang_holds_up_a_restart(guest):
    guest.start_daemon()
    with contextlib.ExitStack() as stack:
        for hang in hangs.HANGS:
            stack.enter_context(hang(guest))
        ask(guest, "record", "--sample", "49", "--cmdlines", "-d", "1s", "-o", "r.pftrace")
        assert_restarts(guest)


@pytest.mark.slow
def test_the_logs_and_a_recording_wait_for_a_frozen_disk(guest):
    with sick_spool.own_disk(guest):
        guest.start_daemon(config="[Daemon]\nUsageLog=yes\nUsageLogEvery=4s\n")
        recording = f"{sick_spool.SPOOL}/recording"
        guest.spawn(["tracectl", "record", "-o", recording])
        guest.wait_for(["test", "-s", recording])
        with sick_spool.frozen(guest):
            stage_stall(guest)
            for queue in "log", "usage", "client":
                wait_until_held(guest, queue)
            assert_answers(guest)
        guest.wait_for(lambda: guest.glob(LOG) and "mailer.service" in guest.read(LOG), "the row")

        with sick_spool.frozen(guest):
            wait_until_held(guest, "usage")
            assert_restarts(guest)


@pytest.mark.slow
def test_a_runtimes_files_and_a_probes_binary_hang(guest):
    guest.start_daemon()
    container = "/sys/fs/cgroup/docker/" + "ab12" * 16
    with hangs.hung_mount(guest, "/var/lib/docker"):
        guest.run(["mkdir", "-p", container])
        wait_until_held(guest, "names")
        guest.run(["rmdir", container, "/sys/fs/cgroup/docker"])
        guest.put("/etc/tracedd/sessions.d/probed.conf",
                  "[Session]\nUprobe=handle=/var/lib/docker/hung-binary:0x1000\n")
        guest.systemctl("reload", "tracedd", timeout=TIMEOUT_S)
        guest.wait_for(lambda: "the file system of its binary does not answer" in guest.journal())
        assert_answers(guest)
    guest.run(["rmdir", "/var/lib/docker"])


@pytest.mark.slow
def test_ten_thousand_threads_at_a_sessions_start(guest, tracectl):
    with hangs.many_threads(guest) as crowd:
        guest.start_daemon()
        assert_answers(guest)
        ask(guest, "start", "again", "--buffer-per-cpu", "8M")
        ask(guest, "status")
        # Whether or not the scan has come to them, those that wake up are named.
        last = max(int(path.split("/")[-1]) for path in guest.glob(f"/proc/{crowd.pid}/task/*"))
        guest.run(["python3", "-c", "import ctypes, signal, sys; "
                   f"sys.exit(ctypes.CDLL(None).tgkill({crowd.pid}, {last}, signal.SIGSTOP))"])
        guest.wait_for(lambda: ") T " in guest.read(f"/proc/{crowd.pid}/task/{last}/stat"))

        def are_all_named():
            ask(guest, "snapshot", "again", "-o", "again.pftrace")
            threads = threads_in(guest, tracectl, "again.pftrace")
            return sum(each["pid"] == crowd.pid and each["comm"] == "crowd"
                       for each in threads) == 10001

        guest.wait_for(are_all_named, timeout=300)
