"""What a span costs a sender that uses the C header, with a daemon and without."""

import os
import tempfile
from pathlib import Path

from bench import measure
from lib.native import Daemon
from lib.process import run
from lib.workloads import compile_workload


def batched(folder, program, n_bursts):
    """The cost of a span, and the percentage of them that reached the file."""
    daemon = Daemon(folder)
    daemon.configure("[Daemon]\nSpanRate=100000000\n")
    try:
        daemon.start()
        output = daemon.tracectl("record", "--only", "--preset", "spans", "-o", "spans.pftrace",
                                 "--", program, n_bursts).stdout
        n_kept = daemon.tracectl.json("info", "spans.pftrace")["spans"]
    finally:
        daemon.remove()
    cost_ns, n_sent = output.split()
    return float(cost_ns), 100 * n_kept / int(n_sent)


def absent(folder, program, n_bursts):
    environment = os.environ | {"TRACEDD_SPANS_SOCKET": str(folder / "nobody.sock")}
    return float(run(program, n_bursts, env=environment).stdout.split()[0])


def main():
    options = measure.options(__doc__, runs=9)
    n_bursts = 20 if options.quick else 100
    program = compile_workload("span_cost", "-O2")
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        runs = range(options.runs)
        costs, kept = zip(*(batched(Path(name), program, n_bursts) for _ in runs))
        idle = [absent(Path(name), program, n_bursts) for _ in runs]
    measure.print_table(["A begin and its end", "Sender's CPU, ns", "In the file, %"], [
        ["Batched, and recorded", measure.spread(costs), measure.spread(kept)],
        ["With no daemon", measure.spread(idle), ""],
    ])


if __name__ == "__main__":
    main()
