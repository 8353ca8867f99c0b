"""`./dev soak`: one daemon under every kind of disturbance at once. Not part of `./dev test`."""

import collections
import contextlib
import itertools
import os
import random
import re
import time

import pytest

from lib import hangs, sick_spool, turns
from lib.markers import FOREVER, session

MINUTES = float(os.environ.get("TRACEDD_SOAK_MINUTES", 30))
SEED = int(os.environ.get("TRACEDD_SOAK_SEED", time.time()))
SESSIONS = {
    "books": "[Session]\nPreset=sched\nRotateTime=30s\nRing=1M\nBufferPerCpu=128K\n",
    "flight": "[Session]\nRing=1M\nSample=19\nOffCpu=500ms\nTrigger=runq:2s\n"
              "Before=2s\nAfter=1s\nCooldown=10s\nKeepSize=4M\n",
    "changing": "[Session]\nPreset=io\nRing=1M\nKeepSize=1M\n",
}
CPU = "/sys/devices/system/cpu/cpu1/online"
# Each runs in a loop, with this many seconds between rounds. A round that fails ends the soak.
DISTURBANCES = {
    "process churn": (1, "for i in {1..8}; do (exit); done; /bin/true"),
    "snapshots": (15, "tracectl snapshot -o s.pftrace && "
                      "{ said=$(tracectl snapshot books --last 1min -o s.pftrace 2>&1) || "
                      "[[ $said == *'the disk under'*'has not answered'* ]] || "
                      "{ echo \"$said\" >&2; false; }; }"),
    "triggers": (25, "tracectl trigger flight --reason soak && tracectl mark soak"),
    "reloads": (40, "printf '[Session]\\nPreset=io\\nKeepSize=1M\\nRing=%dK\\n' $((1024 + round)) "
                    ">/etc/tracedd/sessions.d/changing.conf && systemctl reload tracedd"),
    "CPU hotplug": (50, f"echo 0 >{CPU} && sleep 3 && echo 1 >{CPU}"),
    "clock steps": (70, "date -s \"$((round % 2 ? 7200 : -7200)) seconds\" >/dev/null"),
    "clients that finish": (30, "tracectl record -d 2s --sample 19 -o r.pftrace"),
    "clients that die": (35, "timeout -s KILL 4 tracectl record --preset irq -o k; true"),
    "clients that stall": (20, "timeout -s KILL 30 tracectl record --compress none -o - | "
                               "sleep 31"),
    # So that there is loss to account for.
    "overruns": (100, "kill -STOP $DAEMON; ./markers 0 6000 $MARKER; kill -CONT $DAEMON"),
}


@contextlib.contextmanager
def full_spool(guest):
    """A tenth of this disk is more than the traces take, so none is removed to make room."""
    ballast = f"{sick_spool.SPOOL}/.ballast"
    guest.run(f"fallocate -l $(($(stat -f -c '%f * %S' {sick_spool.SPOOL}) - 24000000)) {ballast}")
    with sick_spool.full(guest):
        yield
    guest.run(["rm", ballast])


def shuffled_for_ever(chance, choices):
    while True:
        yield from chance.sample(choices, len(choices))


def sicknesses(chance):
    """A fault of the spool or none, and one or two hangs. Each comes up within a few rounds."""
    spools = shuffled_for_ever(chance, [[], [full_spool], [sick_spool.frozen], [sick_spool.dead]])
    others = shuffled_for_ever(chance, hangs.HANGS)
    for spool in spools:
        chosen = dict.fromkeys(itertools.islice(others, chance.randint(1, 2)))
        yield spool + sorted(chosen, key=hangs.HANGS.index)


def endure(guest, faults, seconds):
    with contextlib.ExitStack() as stack:
        for fault in faults:
            stack.enter_context(fault(guest))
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            guest.tracectl("status", timeout=50)
            guest.tracectl("snapshot", "-o", "sick.pftrace", timeout=50)
            time.sleep(2)


def usage(guest, pid):
    """The lowest of several readings, since clients come and go."""
    readings = []
    for _ in range(6):
        time.sleep(4)
        anonymous = re.search(r"RssAnon:\s+(\d+)", guest.read(f"/proc/{pid}/status"))[1]
        readings.append((int(anonymous), len(guest.glob(f"/proc/{pid}/fd/*"))))
    return tuple(map(min, zip(*readings)))


def kernel_total(guest, instance):
    return sum(int(number) for path in guest.glob(f"{instance}/per_cpu/cpu*/stats") for number in
               re.findall(r"^(?:entries|overrun|commit overrun|dropped events|read events): (\d+)",
                          guest.read(path), re.M))


@pytest.fixture
def spool_disk(guest):
    with sick_spool.own_disk(guest, 1024):
        yield


@pytest.mark.guest(disposable=True, parallel=False)
def test_soak(guest, spool_disk, tracectl):
    print(f"TRACEDD_SOAK_SEED={SEED}")
    chance = random.Random(SEED)
    episodes, n_injected = sicknesses(chance), collections.Counter()
    guest.put("/proc/sys/kernel/pid_max", "1500")
    guest.start_daemon(sessions=SESSIONS)
    pid, marker = guest.daemon_pid(), session(guest.tracectl, "books")["marker_path"]
    writer = guest.spawn([guest.workload("markers"), 20000, FOREVER, marker])
    loops = {name: guest.spawn(f"for ((round = 0;; round++)); do sleep {pause}; echo $round; "
                               f"{{ {command}; }} >/dev/null || exit; done",
                               env={"DAEMON": str(pid), "MARKER": marker})
             for name, (pause, command) in DISTURBANCES.items()}

    readings, end = [], time.monotonic() + 60 * MINUTES
    while time.monotonic() < end or len(readings) < 3:
        for faults in itertools.islice(episodes, 2):
            names = [fault.__name__ for fault in faults]
            print("sick with", *names, flush=True)
            endure(guest, faults, chance.uniform(5, 15))
            n_injected.update(names)
        readings.append(usage(guest, pid))
        print(f"reading {len(readings)}: {readings[-1][0]} KiB, {readings[-1][1]} descriptors",
              flush=True)
        for name, loop in loops.items():
            assert loop.poll() is None, loop.output().describe(f"({name}) failed")
    for name, loop in loops.items():
        print(f"{len(loop.output().stdout.split())} rounds of {name}")
        loop.kill()
    writer.kill()
    guest.run(f"kill -CONT {pid}; echo 1 >{CPU}")
    assert guest.daemon_pid() == pid
    print("injected:", dict(n_injected))
    print(*re.findall(r"^tracedd_control.*", guest.tracectl("metrics").stdout, re.M), sep="\n")
    # The clock has stepped, so the fixture's look at this test's time may miss some.
    turns.assert_no_stall(guest.run("journalctl -b -o cat -t tracedd").stdout, turns.EMULATED)

    instance = marker.removesuffix("/trace_marker")
    guest.put(f"{instance}/tracing_on", "0")
    guest.tracectl("snapshot", "books", "-o", "/dev/null")
    written = kernel_total(guest, instance)
    guest.tracectl("stop", "books")
    infos = [tracectl.json("info", guest.fetch(path))
             for path in guest.glob("/var/lib/tracedd/books/*.pftrace")]
    events, lost = (sum(info[key] for info in infos) for key in ("events", "lost"))
    print(f"the kernel wrote {written}; {len(infos)} files hold {events} and report {lost} lost")
    assert events + lost == written

    # The first third is for the rings and caches to fill. The lowest readings are compared, as
    # the others include what a client had just used.
    third = len(readings) // 3
    middle, last = ([min(column) for column in zip(*part)]
                    for part in (readings[third:-third], readings[-third:]))
    print(f"middle third: {middle}; last third: {last}")
    assert last[0] <= middle[0] * 1.1 + 512 and last[1] <= middle[1] + 4
