"""What being always on costs: a quiet ring, starting to record, and saving a full ring."""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

from bench import measure
from lib.native import Daemon, Tracectl


@contextlib.contextmanager
def running_daemon(folder):
    daemon = Daemon(folder)
    try:
        yield daemon.start()
    finally:
        daemon.remove()


@contextlib.contextmanager
def ring_session(folder, ring_mib, *selection):
    """Yields a daemon, and the shell that it records, which runs each line written to it."""
    with running_daemon(folder) as daemon, subprocess.Popen(
            ["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as shell:
        daemon.tracectl("start", "bench", "--pid", shell.pid, "--ring", f"{ring_mib}M", *selection)
        yield daemon, shell


def wakeups(pid):
    return {tid: measure.status_field(f"{pid}/task/{tid}", "voluntary_ctxt_switches")
            for tid in os.listdir(f"/proc/{pid}/task")}


def quiet_ring(folder, seconds):
    with ring_session(folder, 64) as (daemon, _):
        time.sleep(1)
        cpu_s, before = measure.cpu_seconds(daemon.pid), wakeups(daemon.pid)
        time.sleep(seconds)
        cpu_s = measure.cpu_seconds(daemon.pid) - cpu_s
        busiest = max(n - before.get(tid, 0) for tid, n in wakeups(daemon.pid).items())
        # The ring is the shared part.
        kib = sum(measure.status_field(daemon.pid, part) for part in ("RssAnon", "RssFile"))
        return 100 * cpu_s / seconds, busiest / seconds, kib * 1024 / 1e6


def start_ms(tracectl):
    """From running tracectl until its command, which is held until recording starts, runs."""
    time.sleep(1)  # for the kernel to finish removing the previous run's instance
    began_ns = time.time_ns()
    result = tracectl("record", "--only", "-o", "start.pftrace", "--", "date", "+%s%N")
    return (int(result.stdout) - began_ns) / 1e6


def full_ring(folder, ring_mib, n_runs):
    """The times of snapshots of a ring that has wrapped, and their size."""
    trace = folder / "ring.pftrace"
    with ring_session(folder, ring_mib, "-e", "raw_syscalls") as (daemon, shell):
        def snapshot_ms():
            trace.unlink(missing_ok=True)
            began = time.perf_counter()
            daemon.tracectl("snapshot", "bench", "-o", trace)
            return (time.perf_counter() - began) * 1e3

        sizes = [-1, 0]
        while sizes[-1] > 1.01 * sizes[-2]:
            shell.stdin.write(b"dd if=/dev/zero of=/dev/null bs=1 count=%d status=none; echo\n"
                              % (ring_mib * 20_000))
            shell.stdout.readline()
            snapshot_ms()
            sizes.append(trace.stat().st_size)
        return [snapshot_ms() for _ in range(n_runs)], trace.stat().st_size


def main():
    options = measure.options(__doc__)
    quiet_s, ring_mib = (2, 4) if options.quick else (10, 64)
    runs = range(options.runs)
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name)
        cpu, wakes, memory = zip(*(quiet_ring(folder, quiet_s) for _ in runs))
        with running_daemon(folder) as daemon:
            served = [start_ms(daemon.tracectl) for _ in runs]
        private = [start_ms(Tracectl(folder)) for _ in runs]
        snapshots, size_bytes = full_ring(folder, ring_mib, options.runs)
    measure.print_table(["Measure", "Value"], [
        ["Quiet ring: % of one CPU", measure.spread(cpu, 3)],
        ["Quiet ring: wake-ups a second, busiest thread", measure.spread(wakes)],
        ["Quiet ring: MB beyond the ring", measure.spread(memory)],
        ["Start of record, daemon running: ms", measure.spread(served)],
        ["Start of record, no socket named: ms", measure.spread(private)],
        [f"Snapshot of a full {ring_mib} MiB ring ({size_bytes / 2**20:.1f} MiB): ms",
         measure.spread(snapshots)],
    ])


if __name__ == "__main__":
    main()
