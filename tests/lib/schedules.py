"""Made-up schedules, for the tests of the model and the reports."""

import collections
import random

from . import synthetic
from .paths import BUILD
from .synthetic import MS

TOOLS = BUILD / "tests/unit/reports"
REPORTS = ["summary", "sched", "irq", "io", "syscalls", "memory", "spans"]
RUNNABLE, ASLEEP, UNINTERRUPTIBLE, PREEMPTED = 0, 1, 2, 0x100
REQUEST = [("dev_t dev", "I"), ("sector_t sector", "Q"), ("unsigned int nr_sector", "I"),
           ("char rwbs[8]", "8s")]
EVENTS = {
    "block/block_rq_insert": REQUEST, "block/block_rq_issue": REQUEST,
    "block/block_rq_complete": REQUEST + [("int error", "i")],
    "kmem/rss_stat": [("unsigned int mm_id", "I"), ("unsigned int curr", "I"), ("int member", "i"),
                      ("long size", "q")],
}
DISK = 8 << 20 | 16


class Machine(synthetic.Trace):
    """Threads are known by name, and times are in milliseconds."""

    def __init__(self, *names, events=None, **options):
        super().__init__(events=EVENTS | (events or {}), **options)
        self.tids = {name: 100 + n for n, name in enumerate(names)}
        for name, tid in self.tids.items():
            self.task(tid, name, cgroup=f"/system.slice/{name.split('-')[0]}.service")

    def emit(self, ms, cpu, *event, **options):
        self.event(round(ms * MS), cpu, self.running.get(cpu, [0])[0], *event, **options)

    def run(self, ms, cpu, name, leaving=ASLEEP):
        self.switch(round(ms * MS), cpu, self.tids.get(name, 0), name or "swapper", leaving)

    def wake(self, ms, cpu, name, target=None, **options):
        self.emit(ms, cpu, "sched/sched_waking", name, self.tids[name], 120,
                  cpu if target is None else target, **options)


def simulate(seed, cut_chance=0.1, wakes_the_awake=True):
    """A random schedule on four CPUs, in many small chunks. Also gives what truly happened."""
    rng = random.Random(seed)
    machine = Machine(*(f"t{n}" for n in range(9)))
    truth, since, calls, requests = collections.Counter(), {}, {}, {}

    def become(name, kind, ms):
        if name in since:
            truth[since[name][0], machine.tids[name], since[name][1], ms] += 1
        since[name] = kind, ms

    for ms in range(1, 1500):
        cpu, name, dice = rng.randrange(4), rng.choice(list(machine.tids)), rng.random()
        tid, current = machine.running.get(cpu, (0, None))
        state = since.get(name, ["block"])[0]
        if dice < 0.15 and tid in calls:
            machine.emit(ms, cpu, "raw_syscalls/sys_exit", 7, 0)
            truth["pair", tid, calls.pop(tid), ms] += 1
        elif dice < 0.15 and tid:
            machine.emit(ms, cpu, "raw_syscalls/sys_enter", 7, *[0] * 6)
            calls[tid] = ms
        elif dice < 0.3:
            sector = rng.randrange(5) * 8
            stage, owner, began = requests.pop(sector, (0, tid, ms))
            machine.emit(ms, cpu, list(EVENTS)[stage], DISK, sector, 8, "R", *[0] * (stage == 2))
            if stage == 2:
                truth["pair", owner, began, ms] += 1
            else:
                requests[sector] = stage + 1, owner, began
        elif state == "block" or (dice < 0.4 and wakes_the_awake):
            machine.wake(ms, cpu, name)
            if state == "block":
                become(name, "wait", ms)
        elif state == "wait" or tid:
            leaving = rng.choice([RUNNABLE, PREEMPTED, ASLEEP, UNINTERRUPTIBLE, 0x80])
            machine.run(ms, cpu, name if state == "wait" else None, leaving)
            if tid:
                become(current, "wait" if leaving in (RUNNABLE, PREEMPTED) else "block", ms)
            if state == "wait":
                become(name, "run", ms)
        if cpu in machine.pages and rng.random() < cut_chance:
            machine.end_chunk(cpu)
    return machine, truth
