"""A save that is due happens, whatever the host lacks, and `status` and `snapshot` answer."""

import signal

import pytest

from lib import sick_spool
from lib.markers import FOREVER, assert_unbroken, numbers_in, session
from lib.sick_spool import SPOOL

QUICK = "[Session]\nPreset=none\nAfter=200ms\n"
ROTATING = "[Session]\nPreset=none\nRotateTime=1s\n"
# Far more than any step takes, and less than systemd's patience with a process that will not end.
TIMEOUT_S = 60


def ask(guest, *arguments, **options):
    return guest.tracectl(*arguments, timeout=TIMEOUT_S, **options)


def assert_answers(guest):
    assert ask(guest, "status", "--json").json()["sessions"]
    ask(guest, "snapshot", "-o", "elsewhere.pftrace")


def counts(guest, name="flight"):
    """How many traces wait, are saved and are lost."""
    counters = session(guest.tracectl, name)["counters"]
    return counters["saves_waiting"], counters["trigger_saves"], counters["trigger_saves_failed"]


def write_markers(guest, name, count):
    guest.run([*(guest.glob("markers") or [guest.workload("markers")]), 0, count,
               session(guest.tracectl, name)["marker_path"]])


def saved(guest, name="flight"):
    return ask(guest, "list", name, "--json").json()["traces"]


@pytest.mark.sanitized
def test_a_full_disk_delays_a_save_through_a_restart_and_a_wrapped_ring(guest, tracectl):
    with sick_spool.own_disk(guest, 16):
        guest.start_daemon(sessions={"flight": QUICK, "tiny": QUICK + "Ring=64K\nCompress=none\n"})
        write_markers(guest, "flight", 100)
        with sick_spool.full(guest):
            guest.tracectl("trigger", "flight", "--reason", "before the restart")
            guest.wait_for(lambda: "no space" in str(session(guest.tracectl, "flight")["notes"]))
            guest.systemctl("restart", "tracedd", timeout=TIMEOUT_S)

            write_markers(guest, "tiny", 100)
            guest.tracectl("trigger", "tiny")
            guest.wait_for(lambda: counts(guest, "tiny") == (1, 0, 0))
            write_markers(guest, "tiny", 6000)
            guest.wait_for(lambda: session(guest.tracectl, "tiny")["bytes"] > 4 * 64 * 1024)
            assert_answers(guest)
            assert counts(guest) == (1, 0, 0)

        for name in "flight", "tiny":
            guest.wait_for(lambda: counts(guest, name) == (0, 1, 0))
            [trace] = saved(guest, name)
            assert_unbroken(numbers_in(tracectl, guest.fetch(trace["path"])), 0, 100)
        assert saved(guest)[0]["firings"][0]["detail"] == "before the restart"


def test_a_save_whose_incident_a_restart_has_cost_counts_as_failed(guest):
    with sick_spool.own_disk(guest, 16):
        guest.start_daemon(sessions={"tiny": "[Session]\nPreset=none\nAfter=10s\nRing=64K\n"
                                             "Compress=none\n"})
        with sick_spool.full(guest):
            guest.tracectl("trigger", "tiny")
            write_markers(guest, "tiny", 6000)
            guest.wait_for(lambda: counts(guest, "tiny") == (1, 0, 0))
            guest.systemctl("restart", "tracedd", timeout=TIMEOUT_S)
        guest.wait_for(lambda: counts(guest, "tiny") == (0, 0, 1))
        assert not saved(guest, "tiny")


def test_a_full_disk_delays_the_history_of_a_session_that_is_no_longer_configured(guest, tracectl):
    with sick_spool.own_disk(guest, 16):
        guest.start_daemon(sessions={"gone": QUICK})
        write_markers(guest, "gone", 100)
        with sick_spool.full(guest):
            guest.run("rm /etc/tracedd/sessions.d/gone.conf; systemctl reload tracedd")
            guest.wait_for(lambda: "no space" in guest.journal())
        [trace] = guest.wait_for(lambda: saved(guest, "gone"))
        assert_unbroken(numbers_in(tracectl, guest.fetch(trace["path"])), 0, 100)


@pytest.mark.sanitized
def test_a_frozen_spool_holds_up_no_request_and_no_restart(guest, tracectl):
    with sick_spool.own_disk(guest):
        guest.start_daemon(sessions={"flight": QUICK, "files": ROTATING + "Ring=64K\n"})
        writer = guest.spawn([guest.workload("markers"), 5000, FOREVER,
                              session(guest.tracectl, "files")["marker_path"]])
        old = guest.put(f"{SPOOL}/expiring/old.pftrace", "")
        guest.run(["touch", "-d", "yesterday", old])
        guest.wait_for(lambda: saved(guest, "files"))

        with sick_spool.frozen(guest):
            ask(guest, "start", "expiring", "--preset", "none", "--keep-time", "1h")
            ask(guest, "start", "own", "--preset", "none", user="member")
            ask(guest, "trigger", "flight")
            guest.wait_for(lambda: counts(guest) == (1, 0, 0))
            for _ in range(2):
                assert_answers(guest)
                ask(guest, "fetch", saved(guest, "files")[0]["id"], "-o", "fetched.pftrace")
                ask(guest, "snapshot", "files", "--last", "1h", "-o", "long.pftrace")
                guest.systemctl("restart", "tracedd", timeout=TIMEOUT_S)
            assert counts(guest) == (1, 0, 0)

        guest.wait_for(lambda: counts(guest) == (0, 1, 0))
        guest.wait_for(lambda: not guest.glob(old))
        assert len(saved(guest)) == 1
        writer.send_signal(signal.SIGTERM)
        count = int(writer.wait().stdout)
        guest.tracectl("stop", "files")
        files = [guest.fetch(trace["path"]) for trace in saved(guest, "files")]
        assert_unbroken([n for file in files for n in numbers_in(tracectl, file)], 0, count)


@pytest.mark.slow
def test_a_spool_that_answers_no_read_costs_only_what_is_in_it(guest):
    with sick_spool.own_disk(guest):
        guest.start_daemon(sessions={"flight": "[Session]\nRotateTime=1s\nRing=16K\nCompress=none"})

        def has_left_the_ring():
            status = session(guest.tracectl, "flight")
            return status["history_ns"] < status["duration_ns"] / 2 and saved(guest)

        first = guest.wait_for(has_left_the_ring)[0]["id"]
        long_snapshot = ["snapshot", "--last", "1h", "-o", "long.pftrace"]
        with sick_spool.dead(guest):
            clients = [guest.spawn(["tracectl", *arguments]) for arguments in
                       (long_snapshot, ["list"], ["fetch", first, "-o", "fetched.pftrace"])]
            assert_answers(guest)
            for client in clients:
                result = client.wait(TIMEOUT_S, check=False)
                assert result.returncode == 1 and "has not answered" in result.stderr, result.stderr
            assert "left out" in ask(guest, *long_snapshot).stderr
            assert "has not answered" in ask(guest, "why").stderr
            guest.systemctl("restart", "tracedd", timeout=TIMEOUT_S)
            assert_answers(guest)
        assert "left out" not in ask(guest, *long_snapshot).stderr
        assert saved(guest)


def test_saves_and_snapshots_need_no_new_pid(guest):
    guest.start_daemon(sessions={"flight": QUICK})
    guest.spawn("tracectl record --preset none -o /dev/null")
    guest.wait_for(lambda: len(guest.tracectl("status", "--json").json()["sessions"]) == 2)
    guest.systemctl("set-property", "--runtime", "tracedd", "TasksMax=1")
    guest.tracectl("trigger", "flight")
    assert_answers(guest)
    guest.wait_for(lambda: counts(guest) == (0, 1, 0))
    assert len(saved(guest)) == 1
    assert guest.read("/sys/fs/cgroup/system.slice/tracedd.service/pids.events") != "max 0\n"


def test_members_hide_no_incident_and_leave_room_for_root(guest):
    guest.start_daemon(config="[Daemon]\nMaxSessions=5\nMemoryBudget=100M\n", sessions={
        "flight": QUICK + "Ring=1M\nBufferPerCpu=64K\nTrigger=span:incident:1ms\n"})
    for n_saved, user in enumerate(("member", "member2", None), 1):
        assert guest.tracectl("trigger", "flight", user=user).stderr == ""
        guest.wait_for(lambda: counts(guest) == (0, n_saved, 0))
    assert "cooldown" in guest.tracectl("trigger", "flight", user="member").stderr
    guest.tracectl("mark", "incident", "--", "sleep", "0.01")
    guest.wait_for(lambda: counts(guest) == (0, 4, 0))

    def start(user, name, ring):
        return guest.tracectl("start", name, "--preset", "none", "--buffer-per-cpu", "64K",
                              "--ring", ring, user=user, check=False).stderr

    assert start("member", "a", "40M") == ""
    assert "may take together" in start("member2", "b", "40M")
    assert start("member2", "b", "1M") == start("member", "c", "1M") == ""
    assert "kept for root" in start("member2", "d", "1M")
    assert start(None, "roots", "20M") == ""
