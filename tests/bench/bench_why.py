"""How long `why` takes on a full ring, beside one plain pass over it by `report sched`."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from bench import measure
from bench.bench_ring import ring_session
from lib.paths import TRACECTL

NOISE = b"perf bench sched messaging -g 2 -l %d >/dev/null"
STALL = b"flock %s sleep 2 & sleep 0.3; flock %s true & " + NOISE + b"; wait"


def full_ring(folder, ring_mib):
    """A ring that has wrapped. Near its end, one process waits for another's file lock."""
    trace, lock = folder / "ring.pftrace", bytes(folder / "lock")
    with ring_session(folder, ring_mib, "--preset", "sched,stalls") as (daemon, shell):
        def snapshot_after(command):
            shell.stdin.write(command + b"; echo\n")
            shell.stdout.readline()
            trace.unlink(missing_ok=True)
            daemon.tracectl("snapshot", "bench", "-o", trace)
            return trace.stat().st_size

        fill = b"".join(b"taskset -c %d perf bench sched pipe -l %d >/dev/null & "
                        % (cpu, ring_mib * 12_000) for cpu in os.sched_getaffinity(0)) + b"wait"
        sizes = [-1, 0]
        while sizes[-1] > 1.005 * sizes[-2]:
            sizes.append(snapshot_after(fill))
        snapshot_after(STALL % (lock, lock, 300))
    return trace


def timed(*arguments):
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        meter = measure.Meter(subprocess.Popen([TRACECTL, *arguments, "--json"], stdout=output))
        meter.finish()
        seconds = time.perf_counter() - began
        output.seek(0)
        return seconds, meter.peak_mb, json.load(output)


def main():
    options = measure.options(__doc__, runs=3)
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        trace = full_ring(Path(name), 4 if options.quick else 64)
        info = timed("info", trace)[2]
        stall = timed("why", trace, "--comm", "flock")[2]
        assert stall["mechanism"] == "file-lock", stall["summary"]
        at = f"+{(stall['from_ns'] + stall['to_ns']) // 2 - info['start_ns']}ns"
        rows, plain_s = [], None
        for label, arguments in [("report sched", ["report", "sched", trace]),
                                 ("why", ["why", trace]),
                                 ("why --comm --at",
                                  ["why", trace, "--comm", "flock", "--at", at])]:
            seconds, peak_mb, _ = zip(*(timed(*arguments) for _ in range(options.runs)))
            plain_s = plain_s or min(seconds)
            rows.append([label, measure.spread(seconds, 2), f"{min(seconds) / plain_s:.2f}",
                         measure.spread(peak_mb, 0)])
        print(f"{trace.stat().st_size / 2**20:.1f} MiB, {info['events'] / 1e6:.1f} M events")
    measure.print_table(["Command", "Seconds", "Against report sched", "Peak MB"], rows)


if __name__ == "__main__":
    main()
