"""Trigger rules, provoked for real under the shipped unit."""

import time

import pytest

from lib import trace_processor

SPOOL = "/var/lib/tracedd"
SAVED_MESSAGE_ID = "7c1e5b0a9d3f4e62a8b4c06d51f9e273"
AFTER_NS = 10**9
UNINTERRUPTIBLE = 2

RULES = {
    "runq": "runq:1s",
    "scoped": "runq:300ms:hog",
    "blocked": "blocked:3s",
    "psi": "psi:memory:10%",
    "psi-scoped": "psi:memory:10%:thrash.service",
    "oom": "event:oom/mark_victim",
    "failed": "unit-failed:doom*",
}
BYSTANDERS = ["runq:100ms:absent", "blocked:100ms:/absent", "psi:cpu:1%:absent",
              "event:oom/mark_victim if pid == 1", "unit-failed:absent"]


def session(*rules, preset="none", **keys):
    keys = {"Preset": preset, "Ring": "8M", "BufferPerCpu": "1M", "Before": "8s", "After": "1s",
            **keys}
    return "\n".join(["[Session]", *(f"{key}={value}" for key, value in keys.items()),
                      *(f"Trigger={rule}" for rule in rules), ""])


STORM = 'event:signal/signal_generate if sig == 10 && comm == "mischief"'
SESSIONS = {
    **{name: session(rule, preset="sched" if name in ("runq", "blocked", "psi") else "none",
                     Cooldown="10min") for name, rule in RULES.items()},
    "bystander": session(*BYSTANDERS),
    "partial": session("event:oom/absent", After="6s"),
    "capped": session(STORM, After="0", Cooldown="200ms", MaxSavesPerDay=3),
    "cooling": session(STORM, Cooldown="1h"),
}


def saved(guest, name):
    return sorted(guest.glob(f"{SPOOL}/{name}/*.pftrace"))


def wait_for_traces(guest, name, n=1):
    guest.wait_for(lambda: len(saved(guest, name)) >= n, f"trace {n} of {name}", timeout=60)
    return [guest.fetch(path) for path in saved(guest, name)]


def status(guest):
    return {row["name"]: row for row in guest.tracectl("status", "--json").json()["sessions"]}


def provoke(guest):
    """Yields the sessions that each misdeed must wake."""
    mischief = guest.workload("mischief")
    start = ["systemd-run", "-q", "--unit"]

    guest.run([*start, "hog", "--wait", "-p", "ExecStartPre=sleep 1", mischief, "starve", 1, 2600])
    yield "runq", "scoped"

    guest.run("truncate -s 16M disk && mkfs.ext4 -q disk && mkdir frozen && modprobe loop && "
              "mount -o loop disk frozen && fsfreeze -f frozen")
    try:
        guest.spawn(["mkdir", "frozen/never"])
        yield "blocked",
    finally:
        guest.run(["fsfreeze", "-u", "frozen"])

    guest.run([*start, "thrash", "-p", "MemoryHigh=8M", mischief, "eat", 64])
    yield "psi", "psi-scoped"
    guest.systemctl("stop", "thrash")

    guest.run([*start, "glutton", "-p", "MemoryMax=8M", mischief, "eat", 64])
    yield "oom",

    guest.run([*start, "doomed", "sh", "-c", "sleep 0.5; exit 3"])
    yield "failed",


def check_causes(tracectl, traces, firings):
    def events(name, event):
        return tracectl.events(traces[name], "-e", event)

    runq = firings["runq"]["starved"]
    assert runq["value_ns"] >= 10**9 and "still stuck" in runq["detail"]
    assert runq["victim_unit"] == "hog.service"
    on_cpu_1 = [e for e in events("runq", "sched/sched_switch")
                if e["cpu"] == 1 and runq["ts_ns"] - runq["value_ns"] < e["ts"] < runq["ts_ns"]]
    assert runq["victim_tid"] not in {e["fields"]["next_pid"] for e in on_cpu_1}
    assert "hog" in {e["fields"]["prev_comm"] for e in on_cpu_1}
    assert firings["scoped"]["delayed"]["value_ns"] >= 3 * 10**8
    assert set(firings["scoped"]) <= {"delayed", "starved", "hog", "mischief", "sleep"}

    blocked = firings["blocked"]["mkdir"]
    last = [e for e in events("blocked", "sched/sched_switch")
            if e["fields"]["prev_pid"] == blocked["victim_tid"]][-1]
    assert last["fields"]["prev_state"] == UNINTERRUPTIBLE
    assert abs(blocked["ts_ns"] - blocked["value_ns"] - last["ts"]) < 10**8

    assert firings["psi"][""]["value_ns"] >= 10**8
    assert firings["psi-scoped"][""]["victim_unit"] == "thrash.service"
    assert any(e["comm"] == "mischief" and e["fields"]["prev_state"] == UNINTERRUPTIBLE
               for e in events("psi", "sched/sched_switch"))

    oom = firings["oom"]["mischief"]
    assert oom["victim_unit"] == "glutton.service"
    assert oom["victim_tid"] in [e["fields"]["pid"] for e in events("oom", "oom/mark_victim")]

    failed = firings["failed"]["sh"]
    assert failed["detail"] == "doomed.service failed with result 'exit-code', status 3"
    assert failed["victim_tid"] in [e["tid"] for e in events("failed", "sched/sched_process_exit")]


def check_refusals(guest):
    for rule, words in [("event:oom/absent", "no event oom/absent"),
                        ("event:oom/mark_victim if colour == 1", "refuses the filter"),
                        ("psi:cpu:200%", "percentage")]:
        result = guest.tracectl("start", "bad", "--trigger", rule, check=False)
        assert result.returncode != 0 and words in result.stderr, result.stderr
    result = guest.tracectl("start", "spy", "--trigger", "event:raw_syscalls/sys_enter",
                            user="member", check=False)
    assert result.returncode != 0 and not {"bad", "spy"} & set(status(guest))


def check_stop_saves_what_is_pending(guest, tracectl):
    guest.tracectl("start", "brief", "--ring", "4M", "--after", "1h")
    guest.tracectl("trigger", "brief", "--reason", "p99 \x1b[31m")
    guest.tracectl("stop", "brief", "--discard")
    [trace] = wait_for_traces(guest, "brief")
    [firing] = tracectl.json("info", trace)["firings"]
    assert (firing["rule"], firing["detail"]) == ("manual", "p99 \x1b[31m")


def check_span_rule(guest, tracectl):
    guest.tracectl("start", "spans", "--preset", "spans", "--ring", "4M", "--after", "0",
                   "--trigger", "span:deploy:500ms")
    guest.run("tracectl mark other -- sleep 0.7; tracectl mark deploy -- sleep 0.7")
    [trace] = wait_for_traces(guest, "spans")
    [firing] = tracectl.json("info", trace)["firings"]
    assert firing["detail"].startswith("deploy took") and firing["value_ns"] >= 5 * 10**8
    assert firing["span_id"]
    guest.tracectl("stop", "spans", "--discard")


def check_storm_counts(guest, n_fired):
    rows = status(guest)
    for name, n_saves in ("capped", 3), ("cooling", 1):
        counters = rows[name]["counters"]
        assert counters["trigger_saves"] == len(saved(guest, name)) == n_saves
        assert counters["firings"] == n_fired and counters["firings_suppressed"] > 0
        assert n_saves + counters["firings_merged"] + counters["firings_suppressed"] == n_fired
        assert rows[name]["lost"] == 0


def check_a_thousand_firings(guest, tracectl):
    guest.run([guest.workload("mischief"), "signals", 1000])
    wait_for_traces(guest, "capped", 3)
    wait_for_traces(guest, "cooling")
    guest.wait_for(lambda: status(guest)["cooling"]["counters"]["firings"] >= 1000, "its next tick")
    guest.tracectl("snapshot", "capped", "-o", "all.pftrace")
    check_storm_counts(guest, 1000)
    trace = guest.fetch("all.pftrace")
    signals = tracectl.events(trace, "-e", "signal/signal_generate")
    assert sum(e["comm"] == "mischief" and e["fields"]["sig"] == 10 for e in signals) == 1000
    assert tracectl.json("info", trace)["gaps"] == []


def check_restart(guest, tracectl):
    guest.tracectl("trigger", "partial", "--reason", "before the restart")
    guest.systemctl("restart", "tracedd")
    guest.run([guest.workload("mischief"), "signals", 1])
    guest.wait_for(lambda: status(guest)["cooling"]["counters"]["firings"] > 1000, "its next tick")
    check_storm_counts(guest, 1001)
    assert "cap of 3 a day" in guest.tracectl("trigger", "capped").stderr

    # Another kind of firing is not held back by the storm's cooldown, but by its own.
    guest.tracectl("trigger", "cooling")
    wait_for_traces(guest, "cooling", 2)
    assert "cooldown" in guest.tracectl("trigger", "cooling").stderr
    [trace] = wait_for_traces(guest, "partial")
    assert tracectl.json("info", trace)["firings"][0]["detail"] == "before the restart"


def check_calm(guest):
    rows = status(guest)
    # On an emulated CPU, the checks meanwhile can be real stalls to the shipped session.
    assert rows["flight"]["counters"]["rules_unserved"] == 0, rows["flight"]["notes"]
    for name in [*RULES, "bystander"]:
        assert rows[name]["counters"]["rules_unserved"] == 0, rows[name]["notes"]
        assert rows[name]["counters"]["firings"] == 0 and not saved(guest, name), name
    assert rows["partial"]["counters"]["rules_unserved"] == 1
    assert any("no event oom/absent" in note for note in rows["partial"]["notes"])


def check_only_trace(guest, name, info, entries):
    [path] = saved(guest, name)
    first = info["firings"][0]
    assert first["rule"] == RULES[name]
    assert info["start_ns"] <= first["ts_ns"] - 8 * 10**9
    assert first["ts_ns"] + AFTER_NS <= info["end_ns"] <= first["ts_ns"] + AFTER_NS + 2 * 10**9

    [entry] = [entry for entry in entries if entry["TRACEDD_PATH"] == path]
    assert entry["TRACEDD_RULE"] == first["rule"]
    assert entry.get("TRACEDD_VICTIM_COMM", "") == first["victim_comm"]
    late_s = (int(entry["__MONOTONIC_TIMESTAMP"]) * 1000 - first["ts_ns"] - AFTER_NS) / 1e9
    print(f"{first['rule']}: {first['detail']}; saved {late_s:.2f} s past --after")


def test_a_calm_minute_saves_nothing_and_after_a_restart_each_rule_saves_its_cause(guest, tracectl):
    for name, text in SESSIONS.items():
        guest.put(f"/etc/tracedd/sessions.d/{name}.conf", text)
    guest.start_daemon()

    # What stalls nobody is checked during the calm minute.
    calm_until = time.monotonic() + 60
    check_refusals(guest)
    check_stop_saves_what_is_pending(guest, tracectl)
    check_span_rule(guest, tracectl)
    check_a_thousand_firings(guest, tracectl)
    check_restart(guest, tracectl)
    time.sleep(max(0, calm_until - time.monotonic()))
    check_calm(guest)

    traces = {name: wait_for_traces(guest, name)[0] for names in provoke(guest) for name in names}
    assert not saved(guest, "bystander")
    guest.wait_for(lambda: all(rule in guest.tracectl("list", "flight", "--json").stdout
                               for rule in ("stall:1s", RULES["oom"])), "both shipped rules")

    entries = guest.run("journalctl --sync; "
                        f"journalctl -o json MESSAGE_ID={SAVED_MESSAGE_ID}").json_lines()
    firings = {}
    for name, trace in traces.items():
        info = tracectl.json("info", trace)
        check_only_trace(guest, name, info, entries)
        firings[name] = {firing["victim_comm"]: firing for firing in info["firings"][::-1]}
    check_causes(tracectl, traces, firings)
    if trace_processor.available():
        moments = trace_processor.query(traces["oom"], "select ts, name from slice")
        assert {"ts": firings["oom"]["mischief"]["ts_ns"], "name": RULES["oom"]} in moments


@pytest.mark.guest(kernels=["6.12"])
def test_an_event_rule_watches_a_cpu_that_left_and_returned_between_two_ticks(guest):
    guest.start_daemon(sessions={"s": "[Session]\nPreset=none\nAfter=100ms\n"
                                      "Trigger=event:signal/signal_generate if sig == 28\n"})
    pid = guest.daemon_pid()
    guest.run(f"kill -STOP {pid}; echo 0 >online; echo 1 >online; kill -CONT {pid}",
              cwd="/sys/devices/system/cpu/cpu1")
    guest.wait_for(f"taskset -c 1 sh -c 'kill -WINCH $$'; ls {SPOOL}/s/*.pftrace", timeout=30)
