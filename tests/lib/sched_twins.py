"""Judges a trace whose scheduler events came from BPF by one that ftrace recorded beside it."""

import collections
import re

EVENTS = "sched/sched_switch,sched/sched_waking,sched/sched_wakeup_new"
FLAGS = re.compile(r"\[\d{3}\] ([d.][n.][zZhHs.][.0-9a-f]) \d")
GRAIN_NS = 128
ZOMBIE, DEAD = 0x20, 0x10


def by_cpu(tracectl, trace, ignored_tids):
    """Each event with the four flags that only the text form shows."""
    events = tracectl.events(trace, "-e", EVENTS)
    flags = FLAGS.findall(tracectl("print", trace, "-e", EVENTS).stdout)
    assert len(flags) == len(events)
    cpus = collections.defaultdict(list)
    for event, letters in zip(events, flags):
        if event["tid"] not in ignored_tids:
            cpus[event["cpu"]].append(event | {"flags": letters})
    return cpus


def content(event):
    """Without the flag for a pending reschedule, which another CPU may set at any moment."""
    return event["event"], event["tid"], event["fields"], event["flags"][0] + event["flags"][2:]


def who(event):
    return event["event"], event["tid"], event["fields"].get("next_pid", event["fields"].get("pid"))


def shared_stretch(ours, theirs, from_ns, to_ns):
    """The two read the clock a moment apart, so both are cut in a pause near each end."""
    times = [event["ts"] for event in theirs if from_ns < event["ts"] < to_ns]
    pauses = [(later - earlier, (earlier + later) // 2) for earlier, later in zip(times, times[1:])]
    if not pauses:
        return [], []
    edge = max(len(pauses) // 20, 1)
    first, last = max(pauses[:edge])[1], max(pauses[-edge:])[1]
    return ([event for event in events if first < event["ts"] < last] for events in (ours, theirs))


def assert_same(tracectl, bpf_trace, ftrace_trace, from_ns=0, ignored_tids=()):
    """Returns the pairs of events.

    The two tracers look at a task one after the other, and another CPU may rename, reap, renice or
    wake it in between. So a few pairs may differ, though never in who ran or woke whom."""
    infos = [tracectl.json("info", trace) for trace in (bpf_trace, ftrace_trace)]
    assert [info["lost"] for info in infos] == [0, 0]
    from_ns = max(from_ns, *(info["start_ns"] for info in infos))
    to_ns = min(info["end_ns"] for info in infos)
    our_cpus, their_cpus = (by_cpu(tracectl, trace, ignored_tids)
                            for trace in (bpf_trace, ftrace_trace))
    assert our_cpus.keys() == their_cpus.keys()

    pairs = []
    for cpu in our_cpus:
        ours, theirs = shared_stretch(our_cpus[cpu], their_cpus[cpu], from_ns, to_ns)
        for i, (our, their) in enumerate(zip(ours, theirs)):
            assert who(our) == who(their), (cpu, i, ours[i - 2:i + 3], theirs[i - 2:i + 3])
        assert len(ours) == len(theirs), cpu
        # On one clock, however slow the machine, an event's two times lie between its neighbours'.
        for before, our, after in zip(theirs, ours[1:], theirs[2:]):
            assert before["ts"] - GRAIN_NS < our["ts"] <= after["ts"], (before, our, after)
        pairs += zip(ours, theirs)

    differing = [f"{content(ours)}\n{content(theirs)}" for ours, theirs in pairs
                 if content(ours) != content(theirs)]
    assert len(differing) <= 2 + len(pairs) // 500, "\n\n".join(differing[:10])
    misnamed = [pair for pair in pairs if pair[0]["comm"] != pair[1]["comm"]
                and "churn" in (pair[1]["comm"] or "")]
    assert len(misnamed) <= 2 + len(pairs) // 500, misnamed[:5]
    return pairs


def assert_saw_churn(pairs):
    """That the comparison covered what tests/workloads/sched_churn.c sets out to cause."""
    events = [ours for ours, _ in pairs]
    states = {event["fields"].get("prev_state") for event in events}
    assert states >= {1, 2, 4} and states & {ZOMBIE, DEAD}
    assert {event["flags"][2] for event in events} >= {".", "h", "s"}
    assert {event["event"] for event in events} == set(EVENTS.split(","))
    assert len({event["fields"].get("next_prio") for event in events}) > 4
    assert len({event["fields"].get("next_comm") for event in events}) > 20
