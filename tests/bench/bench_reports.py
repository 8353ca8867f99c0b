"""`report sched` against `perf sched latency`, on one thread and two, and on very long traces.

tracedd and perf each record the same workload, with a switch and a wake-up event. The long traces
are not recordings: they repeat the recorded chunks with shifted times.
"""

import dataclasses
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import measure
from lib.native import Tracectl
from lib.paths import BUILD, TRACECTL
from lib.process import run

REPEAT = BUILD / "tests/unit/reports/repeat_trace"


@dataclasses.dataclass
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float


def cost_of(*argv):
    """GNU time does the waiting, since a child of Python starts with Python's peak memory."""
    began = time.perf_counter()
    done = run("/usr/bin/time", "-f", "%M %U %S", *argv, stdout=subprocess.DEVNULL, timeout=1200)
    peak_kb, user_s, system_s = map(float, done.stderr.split()[-3:])
    return Cost(time.perf_counter() - began, user_s + system_s, peak_kb * 1024 / 1e6)


def take_turns(runs, **commands):
    costs = {name: [] for name in commands}
    for _ in range(runs):
        for name, argv in commands.items():
            costs[name].append(cost_of(*argv))
    return costs


def wall_s(costs):
    return statistics.median(cost.wall_s for cost in costs)


def report(trace, *options):
    return [TRACECTL, "report", "sched", trace, *options]


def print_costs(rows):
    measure.print_table(
        ["Command", "Events", "Seconds", "CPU seconds", "M events/s", "Peak MB"],
        [[title, f"{events:,}", measure.spread((cost.wall_s for cost in costs), 2),
          measure.spread((cost.cpu_s for cost in costs), 2), f"{events / wall_s(costs) / 1e6:.1f}",
          measure.spread((cost.peak_mb for cost in costs), 0)] for title, events, costs in rows])


def record_both(folder, loops):
    """Each recorder follows only the workload's own processes. Returns their event counts."""
    workload = ["sh", "-c", "".join(f"taskset -c {cpu} perf bench sched pipe -l {loops} & "
                                    for cpu in sorted(os.sched_getaffinity(0))[:2]) + "wait"]
    tracectl = Tracectl(folder)
    tracectl("record", "--only", "-e", "sched/sched_switch,sched/sched_waking",
             "--buffer-per-cpu", "16M", "-o", "recorded", "--", *workload)
    # sched_wakeup is the one that perf reads in every version.
    run("perf", "record", "--no-buildid", "--no-buildid-cache", "--no-bpf-event", "-m", "16M",
        "-e", "sched:sched_switch,sched:sched_wakeup", "-o", folder / "perf.data", "--", *workload)
    stats = run("perf", "report", "--stats", "-i", folder / "perf.data").stdout
    return (tracectl.json("info", "recorded")["events"],
            int(re.search(r" SAMPLE events:\s+(\d+)", stats)[1]))


def compare_with_perf(folder, runs, n_ours, n_perfs):
    costs = take_turns(runs, perf=["perf", "sched", "-i", folder / "perf.data", "latency"],
                       one=report(folder / "recorded", "-j", "1"), all=report(folder / "recorded"))
    print_costs([("perf sched latency", n_perfs, costs["perf"]),
                 ("report sched -j 1", n_ours, costs["one"]),
                 ("report sched", n_ours, costs["all"])])
    perf_rate = n_perfs / wall_s(costs["perf"])
    print(f"\nEvents a second, to perf's: {n_ours / wall_s(costs['all']) / perf_rate:.1f} times, "
          f"and {n_ours / wall_s(costs['one']) / perf_rate:.1f} times on one thread.")


def lengthen(folder, n_events):
    path = folder / f"repeated-{n_events}"
    with open(path, "wb") as output:
        run(REPEAT, folder / "recorded", n_events, stdout=output, timeout=1200)
    # `info` would decode it all.
    n_recorded = Tracectl(folder).json("info", "recorded")["events"]
    return path, -(-n_events // n_recorded) * n_recorded


def scale_up(folder, runs, n_events):
    (short, n_short), (long, n_long) = lengthen(folder, n_events // 10), lengthen(folder, n_events)
    costs = take_turns(runs, one=report(short, "-j", "1"), two=report(short, "-j", "2"))
    costs |= take_turns(1, long=report(long, "-j", "2"),
                        cut=[TRACECTL, "cut", long, "--from", "+3s", "--to", "+4s",
                             "-o", folder / "second"])
    print_costs([("report sched -j 1", n_short, costs["one"]),
                 ("report sched -j 2", n_short, costs["two"]),
                 ("report sched -j 2", n_long, costs["long"]),
                 ("cut one second", Tracectl(folder).json("info", "second")["events"],
                  costs["cut"])])

    longer = wall_s(costs["long"]) / wall_s(costs["two"])
    busy = statistics.median(cost.cpu_s / cost.wall_s for cost in costs["two"])
    print(f"\nTwo threads: {wall_s(costs['one']) / wall_s(costs['two']):.2f} times one, with "
          f"{busy:.2f} CPUs busy.\n{n_long / n_short:.1f} times the events: {longer:.1f} times the "
          f"time. The long trace has {long.stat().st_size / 1e6:,.0f} MB.")
    siblings = Path("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list").read_text()
    if len(os.sched_getaffinity(0)) == 2 and siblings.strip() != "0":
        print("The two CPUs are hyperthreads of one core, which limits what a second thread adds.")


def main():
    options = measure.options(__doc__, runs=3)
    if os.geteuid() != 0:
        sys.exit("recording needs root")
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/var/tmp") as name:
        folder = Path(name)
        counts = record_both(folder, 50_000 if options.quick else 400_000)
        compare_with_perf(folder, options.runs, *counts)
        (folder / "perf.data").unlink()
        scale_up(folder, options.runs, 20_000_000 if options.quick else 500_000_000)


if __name__ == "__main__":
    main()
