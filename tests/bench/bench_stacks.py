"""Stack sampling beside perf, on a parallel compile: slowdown, size, stopping and reporting."""

import dataclasses
import json
import os
import re
import resource
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench import measure
from lib.native import Daemon, Tracectl
from lib.paths import SOURCE
from lib.process import run

HZ = 999
REPORT_HZ = 9999
# Prints when it began and ended, and the CPU time that it took.
COMPILE = """
begin=$EPOCHREALTIME
for ((i = 0; i < $1; i++)); do ls "$0"/common/base/*.c; done |
    xargs -P "$(nproc)" -n 1 /usr/bin/cc -O2 -D_GNU_SOURCE -I "$0" -c -o /dev/null
echo "$begin $EPOCHREALTIME"
times
"""


@dataclasses.dataclass
class Run:
    compile_s: float
    compile_cpu_s: float
    stop_s: float
    recorder_cpu_s: float
    size_bytes: int = 0


def children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compile_under(recorder, rounds):
    """`recorder` is the command that goes before the compile's."""
    cpu_s = children_cpu_s()
    output = run(*recorder, "bash", "-c", COMPILE, SOURCE, rounds, timeout=900,
                 env=os.environ | {"LC_ALL": "C"}).stdout
    stopped, cpu_s = time.time(), children_cpu_s() - cpu_s
    begin, end = map(float, output.split()[:2])
    compile_cpu_s = sum(60 * int(m) + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", output))
    return Run(end - begin, compile_cpu_s, stopped - end, cpu_s - compile_cpu_s)


def under_perf(folder, stacks, hz, rounds):
    output = folder / f"{stacks}.data"
    output.unlink(missing_ok=True)
    result = compile_under(["perf", "--buildid-dir", folder / "build-ids", "record", "-q", "-F", hz,
                            "--call-graph", stacks, "-o", output, "--"], rounds)
    return dataclasses.replace(result, size_bytes=output.stat().st_size)


def daemon_cpu_s(daemon):
    """With that of the helpers that have ended."""
    fields = Path(f"/proc/{daemon.pid}/stat").read_text().rsplit(")", 1)[1].split()
    helpers_s = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    return measure.cpu_seconds(daemon.pid) + helpers_s


def under_tracedd(folder, stacks, hz, rounds):
    """With a new daemon, so that each run copies the binaries."""
    output = folder / f"{stacks}.pftrace"
    daemon = Daemon(folder)
    try:
        cpu_s = daemon_cpu_s(daemon.start())
        options = ["--only", "--sample", hz, "--stacks", stacks, "--keep-binaries", "-o", output]
        result = compile_under([*daemon.tracectl.argv, "record", *options, "--"], rounds)
        cpu_s = result.recorder_cpu_s + daemon_cpu_s(daemon) - cpu_s
    finally:
        daemon.remove()
    return dataclasses.replace(result, recorder_cpu_s=cpu_s, size_bytes=output.stat().st_size)


RECORDERS = {"tracedd": under_tracedd, "perf": under_perf}


def measure_recording(folder, n_runs, rounds):
    """The recorders take turns, so that a change in the machine's load reaches them all."""
    runs = {}
    for _ in range(n_runs):
        runs.setdefault("none", []).append(compile_under([], rounds))
        for stacks in "fp", "dwarf":
            for name, recorder in RECORDERS.items():
                result = recorder(folder, stacks, HZ, rounds)
                runs.setdefault(f"{name}, {stacks}", []).append(result)

    measure.print_table(
        [f"At {HZ} Hz", "Compile, s", "Its CPU, s", "Recorder's CPU, s", "Stop, ms", "KiB"],
        [[name, measure.spread((r.compile_s for r in results), 2),
          measure.spread((r.compile_cpu_s for r in results), 2),
          measure.spread((r.recorder_cpu_s for r in results), 2),
          measure.spread((r.stop_s * 1e3 for r in results), 0),
          measure.spread((r.size_bytes / 1024 for r in results), 0)]
         for name, results in runs.items()])
    theirs, ours = (statistics.median(r.size_bytes for r in runs[f"{name}, dwarf"])
                    for name in ("perf", "tracedd"))
    print(f"\nWith DWARF stacks, our file is 1/{theirs / ours:.0f} of perf's.")


def timed(*argv, **options):
    began = time.perf_counter()
    output = run(*argv, timeout=900, **options).stdout
    return time.perf_counter() - began, output


def report_row(folder, stacks, n_runs):
    """Samples a second of the two reports, on the files that were last recorded."""
    report = [*Tracectl(folder).argv, "report", "profile", folder / f"{stacks}.pftrace"]
    outputs = {run(*report, "--json", "-j", n).stdout for n in (1, 2, 7)}
    assert len(outputs) == 1, "the report depends on -j"
    n_ours = json.loads(outputs.pop())["samples"]

    perf = ["perf", "--buildid-dir", folder / "build-ids", "report",
            "-i", folder / f"{stacks}.data"]
    n_theirs = int(re.search(r"SAMPLE events: +(\d+)", run(*perf, "--stats").stdout)[1])
    # Without inlined frames and call graphs, which is perf at its fastest.
    perf += ["--children", "--stdio", "--no-inline", "-g", "none"]
    ours, theirs = zip(*((n_ours / timed(*report)[0], n_theirs / timed(*perf)[0])
                         for _ in range(n_runs)))
    return [f"{stacks}, {n_ours:,} samples", measure.spread(ours, 0), measure.spread(theirs, 0),
            f"{statistics.median(ours) / statistics.median(theirs):.1f}"]


def main():
    options = measure.options(__doc__, runs=5)
    if not shutil.which("perf"):
        sys.exit("this benchmark needs perf: install linux-perf")
    rounds, long_rounds = (1, 2) if options.quick else (8, 12)
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name)
        measure_recording(folder, options.runs, rounds)

        long_run = under_tracedd(folder, "fp", REPORT_HZ, long_rounds)
        under_perf(folder, "fp", REPORT_HZ, long_rounds)
        print(f"After {long_run.compile_s:.0f} s at {REPORT_HZ} Hz, stopping took "
              f"{long_run.stop_s * 1e3:.0f} ms.")
        rows = [report_row(folder, stacks, min(options.runs, 3)) for stacks in ("fp", "dwarf")]
        measure.print_table(["Samples a second", "report profile", "perf report", "Ratio"], rows)


if __name__ == "__main__":
    main()
