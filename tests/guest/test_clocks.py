"""A time namespace moves a process's clocks away from the kernel's stamps."""

import pytest

JOB = "for i in 1 2 3 4 5; do sleep 0.05; done; timeout 0.5 sh -c 'while :; do :; done'; true"
SECOND = 10**9


def shifted(seconds):
    return f"unshare -fT --boottime {seconds} --monotonic {seconds // 2}"


def uptime_ns(guest):
    return float(guest.read("/proc/uptime").split()[0]) * SECOND


@pytest.mark.parametrize("seconds", [100000, -8])
def test_a_daemon_in_a_time_namespace_records_on_the_kernels_clock(guest, tracectl, seconds):
    began_ns = uptime_ns(guest)
    guest.run(f'{shifted(seconds)} tracectl record --only --sample 99 -o t -- sh -c "{JOB}"')
    info = tracectl.json("info", guest.fetch("t"))
    assert began_ns <= info["start_ns"] < info["end_ns"] <= uptime_ns(guest) + SECOND / 100
    assert (info["event_counts"]["sched/sched_process_exec"], info["lost"]) == (8, 0)
    assert info["samples"] > 10

    # Its timer, and what /proc tells it of tasks that are older than the session.
    guest.run(f"{shifted(seconds)} tracectl record -d 2s -o t", timeout=30)
    trace = guest.fetch("t")
    info = tracectl.json("info", trace)
    assert 2 * SECOND <= info["end_ns"] - info["start_ns"] < 8 * SECOND
    threads = tracectl.json("report", "sched", trace)["threads"]
    assert threads and all(thread["pid"] for thread in threads)


def test_a_daemon_that_cannot_learn_its_offset_refuses_to_record(guest):
    result = guest.run(f"{shifted(1000)} unshare -m sh -c '"
                       "mount --bind /dev/null /proc/$$/timens_offsets && "
                       "exec tracedd --socket s --state-dir . --config /dev/null' & "
                       "until [ -S s ]; do sleep 0.1; done; "
                       "tracectl --socket s record -d 1s -o t", check=False)
    assert result.returncode == 1 and "time namespace" in result.stderr


@pytest.mark.parametrize("seconds", [100000, -8])
def test_spans_of_a_sender_in_a_time_namespace_keep_their_times(guest, tracectl, seconds):
    """The daemon is stopped for the second mark, whose sender has gone when it is read."""
    guest.start_daemon(sessions={})
    pid = guest.daemon_pid()
    guest.run(f"tracectl record -o t -- sh -c '"
              f"{shifted(seconds)} tracectl mark live -- sleep 1; kill -STOP {pid}; "
              f"{shifted(seconds)} tracectl mark gone -- sleep 1; kill -CONT {pid}'")
    trace = guest.fetch("t")
    info = tracectl.json("info", trace)
    assert (info["spans"], info["spans_dropped"]) == (2, 0)
    spans = tracectl.json("report", "spans", trace)["spans"]
    assert len(spans) == 2 and all(SECOND <= span["total_ns"] < 8 * SECOND for span in spans)
