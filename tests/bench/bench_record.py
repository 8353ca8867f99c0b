"""What recording costs: tracedd, perf and Perfetto take turns on the same workloads."""

import dataclasses
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import measure
from bench.recorders import Perf, Perfetto, Tracedd, ensure_tracefs
from lib.paths import BUILD, SOURCE

SAME_WITHIN = 0.05


@dataclasses.dataclass
class Workload:
    title: str
    selection: str
    script: str
    # Events whose number the work decides. That of interrupts, say, depends on the time taken.
    steady: tuple


@dataclasses.dataclass
class Run:
    wall_s: float
    counts: dict
    lost: int
    cpu_s: float
    size_bytes: int
    peak_mb: float

    @property
    def events(self):
        return sum(self.counts.values())

    @property
    def cpu_ns_per_event(self):
        return self.cpu_s * 1e9 / self.events

    @property
    def bytes_per_event(self):
        return self.size_bytes / self.events


def workloads(quick):
    cpus = sorted(os.sched_getaffinity(0))
    scale = 10 if quick else 1
    pipes = "".join(f"taskset -c {cpu} perf bench sched pipe -l {300_000 // scale} & "
                    for cpu in cpus)
    sources = sorted(map(str, SOURCE.glob("common/*/*.c")))[::scale]
    compiler = shlex.join(["/usr/bin/gcc", "-O2", "-w", "-D_GNU_SOURCE", '-DTRACEDD_VERSION=""',
                           f"-I{SOURCE}", f"-I{BUILD}", "-c"])
    return {
        "sched": Workload(
            "Scheduler: perf bench sched pipe on each CPU",
            "-e sched/sched_switch -e sched/sched_waking", pipes + "wait",
            ("sched/sched_switch",)),
        "syscalls": Workload(
            "System calls: dd bs=1", "-e raw_syscalls",
            f"dd if=/dev/zero of=/dev/null bs=1 count={1_000_000 // scale} status=none",
            ("raw_syscalls/sys_enter", "raw_syscalls/sys_exit")),
        "compile": Workload(
            f"Compile: {len(sources)} files of common/, {len(cpus)} at a time",
            "--preset sched --preset irq --preset io --preset memory",
            f"printf '%s\\0' {shlex.join(sources)} | xargs -0 -n 1 -P {len(cpus)} {compiler}",
            ("task/task_newtask",)),
    }


def run_once(workload, kind, events):
    """Runs the workload under a recorder of this kind, or with None under none."""
    # The shell waits to be attached to, and afterwards stays until the recorder has stopped.
    script = f"set -e; read _; {{ {workload.script}; }} >/dev/null; echo done; read _ || true"
    with tempfile.TemporaryDirectory(prefix="bench-") as folder, subprocess.Popen(
            ["sh", "-c", script], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0) as shell:
        def work():
            began = time.perf_counter()
            shell.stdin.write(b"\n")
            if shell.stdout.readline() != b"done\n":
                sys.exit(f"the workload failed: {workload.script}")
            return time.perf_counter() - began

        if kind is None:
            return work()
        with kind(Path(folder)) as recorder:
            recorder.start(shell.pid, workload.selection.split(), events)
            wall_s = work()
            recorder.stop()
            return Run(wall_s, *recorder.count(), sum(meter.cpu_s for meter in recorder.meters),
                       recorder.trace.stat().st_size,
                       sum(meter.peak_mb for meter in recorder.meters))


def median(runs, attribute):
    return statistics.median(getattr(run, attribute) for run in runs)


def print_results(results, alone_s):
    measure.print_table(
        ["Recorder", "Events", "Lost", "CPU, ns/event", "Bytes/event", "Peak MB", "Slowdown",
         "Workload, added ns/event"],
        [[kind.name, f"{median(runs, 'events'):,.0f}", sum(run.lost for run in runs),
          measure.spread((run.cpu_ns_per_event for run in runs), 0),
          measure.spread((run.bytes_per_event for run in runs), 2),
          measure.spread(run.peak_mb for run in runs),
          measure.spread((run.wall_s / alone_s for run in runs), 2),
          measure.spread(((run.wall_s - alone_s) * 1e9 / run.events for run in runs), 0)]
         for kind, runs in results.items()])
    print()
    for kind, runs in results.items():
        if kind is not Tracedd:
            cpu, size = (median(results[Tracedd], name) / median(runs, name)
                         for name in ("cpu_ns_per_event", "bytes_per_event"))
            print(f"Against {kind.name}: {cpu:.2f} of the CPU, {size:.2f} of the bytes.")


def same_events(results, workload):
    same = True
    for event in workload.steady:
        counts = {kind.name: statistics.median(run.counts.get(event, 0) for run in runs)
                  for kind, runs in results.items()}
        ours = counts[Tracedd.name]
        agree = ours and all(abs(n - ours) <= SAME_WITHIN * ours for n in counts.values())
        listed = "; ".join(f"{name} {n:,.0f}" for name, n in counts.items())
        print(f"{event}: {'the same' if agree else 'NOT THE SAME'} within {SAME_WITHIN:.0%} "
              f"({listed})")
        same = same and agree
    return same


def compare(workload, kinds, n_runs):
    print(f"\n{workload.title}", flush=True)
    # A first run warms the caches, and shows which events to ask of the peers.
    events = sorted(run_once(workload, Tracedd, None).counts)
    results = {kind: [] for kind in [None, *kinds]}
    turns = list(results)
    for _ in range(n_runs):
        for kind in turns:
            results[kind].append(run_once(workload, kind, events))
        turns.append(turns.pop(0))
    alone_s = results.pop(None)
    print(f"Unrecorded: {measure.spread(alone_s, 2)} s. {len(events)} kinds of event.")
    print_results(results, statistics.median(alone_s))
    return same_events(results, workload)


def main():
    ensure_tracefs()
    options = measure.options(__doc__, configure=lambda parser: parser.add_argument(
        "--workload", action="append", choices=list(workloads(True))))
    kinds = []
    for kind in Tracedd, Perf, Perfetto:
        if reason := kind.missing():
            print(f"Skipping {kind.name}: {reason}.")
        else:
            kinds.append(kind)
    chosen = [workload for name, workload in workloads(options.quick).items()
              if name in (options.workload or [name])]
    return 0 if all([compare(workload, kinds, options.runs) for workload in chosen]) else 1


if __name__ == "__main__":
    sys.exit(main())
