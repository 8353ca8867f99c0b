"""How long `stalls` takes on a million rows, beside a loop over Python's json.loads()."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import measure
from lib.paths import TRACECTL
from lib.stall_rows import lines, row

PEER = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def write_logs(folder, n_rows):
    """One log of fifty hosts, each in time order, and a compressed copy."""
    template = lines(row(
        0, id="%(host)016x-4711-%(n)d", host="web-%(host)d", boot_id="%(host)036x",
        kernel="6.12.57+deb13-amd64", unit="service-%(unit)d.service",
    ) | {"start": "2026-03-01T03:00:00.%(n)06dZ"}).decode()
    with open(folder / "log", "w") as log:
        for host in range(50):
            log.writelines(template % {"host": host, "n": n, "unit": n % 40}
                           for n in range(host, n_rows, 50))
    subprocess.run(["zstd", "-q", folder / "log"], check=True)


def timed(argv):
    with subprocess.Popen(["wc", "-l"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as counter:
        began = time.perf_counter()
        meter = measure.Meter(subprocess.Popen(argv, stdout=counter.stdin))
        meter.finish()
        seconds = time.perf_counter() - began
        return seconds, meter.cpu_s, meter.peak_mb, int(counter.communicate()[0])


def main():
    options = measure.options(__doc__, runs=3)
    n_rows = 20_000 if options.quick else 1_000_000
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        log = Path(name) / "log"
        write_logs(log.parent, n_rows)
        rows, peer_s = [], None
        for label, argv, n_lines in [
                ("Python, only parsing", [sys.executable, "-c", PEER, log], 0),
                ("stalls", [TRACECTL, "stalls", log], n_rows + 1),
                ("stalls --json, from zstd", [TRACECTL, "stalls", "--json", f"{log}.zst"], n_rows),
                ("stalls --by unit", [TRACECTL, "stalls", "--by", "unit", log], 41)]:
            seconds, cpu_s, peak_mb, counts = zip(*(timed(argv) for _ in range(options.runs)))
            assert set(counts) == {n_lines}, counts
            peer_s = peer_s or min(cpu_s)
            rows.append([label, measure.spread(seconds, 1), measure.spread(cpu_s, 1),
                         f"{min(cpu_s) / peer_s:.2f}", measure.spread(peak_mb, 0)])
        print(f"{n_rows:,} rows, {log.stat().st_size / 2**20:.0f} MiB")
    measure.print_table(["Command", "Seconds", "CPU seconds", "CPU against Python", "Peak MB"],
                        rows)


if __name__ == "__main__":
    main()
