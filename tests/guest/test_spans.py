"""Spans from unprivileged programs, under the shipped unit."""

import re

import pytest

from lib import trace_processor

REQUESTS = """
    select extract_arg(slice.arg_set_id, 'debug.id') as id, thread.name as thread, dur
    from slice left join thread_track on track_id = thread_track.id left join thread using (utid)
    where slice.name = 'request'"""


def in_own_pid_namespace(*command):
    return ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc",
            "setpriv", "--reuid=1003", "--regid=1003", "--clear-groups", *command]


def status(guest, name):
    [session] = guest.tracectl("status", name, "--json").json()["sessions"]
    return session


def snapshot(guest, name):
    guest.tracectl("snapshot", name, "-o", "snapshot.pftrace")
    return guest.fetch("snapshot.pftrace")


def providers(tracectl, trace):
    return {row["name"]: row["spans"] for row in tracectl.json("info", trace)["span_providers"]}


def test_a_server_in_its_own_pid_namespace_after_the_ring_has_wrapped(guest, tracectl):
    guest.start_daemon(sessions={"small": "[Session]\nRing=24K\n"})
    server = guest.spawn(in_own_pid_namespace(guest.workload("span_server"), "steady", "0"))
    guest.wait_for(lambda: status(guest, "small")["bytes"] > 2 * 24 * 1024)
    guest.run("pkill -TERM -u outsider -x span_server")
    server.wait()
    trace = snapshot(guest, "small")

    assert providers(tracectl, trace)["shop"] > 0
    trace_processor.assert_clean(trace)
    requests = trace_processor.query(trace, REQUESTS)
    assert {row["thread"] for row in requests} == {"worker-a", "worker-b", "worker-c"}
    assert all(row["id"].startswith(row["thread"]) and row["dur"] > 0 for row in requests)
    assert "worker-a.0" not in {row["id"] for row in requests}
    # These began in the part of the history that is gone.
    assert trace_processor.scalar(trace, """
        select count(*) from slice
        where name = 'connection' and dur > 0 and ts < (select min(ts) from sched)""") == 3


def test_a_request_slowed_by_a_hog_fires_its_rule_and_why_names_the_hog(guest, tracectl):
    guest.start_daemon(sessions={"api": "[Session]\nTrigger=span:request:1s\nAfter=2s\n"})
    guest.run("cp /bin/bash hog")
    server = guest.workload("span_server")
    # From one shell, since nice values count only within a login session's scheduling group.
    guest.run("taskset -c 1 ./hog -c 'while :; do :; done' & "
              f"taskset -c 1 nice -n 12 {server} slow 130; kill $!", user="outsider")

    [saved] = guest.wait_for(lambda: guest.tracectl("list", "--json").json()["traces"],
                             "the saved trace", timeout=60)
    [firing] = saved["firings"]
    assert (firing["rule"], firing["span_id"]) == ("span:request:1s", "slow-1")
    trace = guest.fetch(saved["path"])
    assert "hog" in tracectl("why", trace, "--span", "slow-1").stdout
    assert "request" in tracectl("report", "spans", trace).stdout
    trace_processor.assert_clean(trace)


def test_one_users_flood_costs_the_others_nothing(guest, tracectl):
    guest.start_daemon(sessions={"flight": "[Session]\n"})
    guest.tracectl("start", "mine", "--preset", "spans", "--ring", "1M", user="member")
    server, flood = guest.workload("span_server"), guest.workload("span_flood")
    floods = [guest.spawn([flood], user="member2") for _ in range(2)]
    guest.wait_for(lambda: status(guest, "flight")["counters"]["spans_dropped"] > 20_000)
    # Few enough to wait in its own send buffer, however slow this guest is.
    guest.run([server, "steady", "6"], user="member")
    for process in floods:
        process.kill()

    trace, n_sent = snapshot(guest, "flight"), 1 + 3 * (1 + 6 * 4)
    info = tracectl.json("info", trace)
    assert providers(tracectl, trace)["shop"] == n_sent
    assert info["lost"] == 0 and info["spans_dropped"] > 20_000
    assert trace.stat().st_size < 10 << 20
    assert providers(tracectl, snapshot(guest, "mine")) == {"shop": n_sent}
    peak_kib = re.search(r"VmHWM:\s*(\d+)", guest.read(f"/proc/{guest.daemon_pid()}/status"))[1]
    assert int(peak_kib) < 96 << 10
    trace_processor.assert_clean(trace)


@pytest.mark.guest(kernels=["6.12"])
def test_the_socket_and_the_open_spans_last_through_a_restart(guest, tracectl):
    guest.put("/run/systemd/system/tracedd.service.d/mark.conf",
              "[Service]\nExecStartPre=/usr/bin/env tracectl mark --provider between x\n")
    guest.systemctl("daemon-reload")
    guest.start_daemon(sessions={"flight": "[Session]\n"})
    guest.tracectl("mark", "--provider", "around", "restart", "--",
                   "systemctl", "restart", "tracedd")

    trace = snapshot(guest, "flight")
    assert providers(tracectl, trace) == {"between": 1, "around": 1}
    guest.systemctl("stop", "tracedd")
    assert guest.tracectl("mark", "x", "--json", user="outsider").json() == {"sent": False}
    assert trace_processor.scalar(trace, """
        select count(*) from slice where name = 'restart' and dur > 0
        and extract_arg(arg_set_id, 'debug.unfinished') is null""") == 1
