"""The whole cost of the shipped configuration, kernel and daemon together, beside its peers."""

import collections
import contextlib
import csv
import os
import shlex
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench import measure
from bench.always_on import (EVENTS, KINDS, BareFtrace, Baseline, Narrowed, Nothing,
                             Shipped, cgroup_of)
from bench.recorders import ensure_tracefs
from lib.process import wait_for
from lib.workloads import compile_workload

CLIENT_CPU, SERVER_CPU = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
REDIS_CONNECTIONS = 16
REDIS_BATCH_REQUESTS = 15_000  # long enough to include a round of draining
SETTLE_S = 0.8  # past a recorder's first tick
END = "--end--"


class Shell:
    """The ancestor of all that is measured, and so all that a narrowed recorder follows."""

    def __init__(self, stack):
        self.process = stack.enter_context(subprocess.Popen(
            ["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1))
        # As a service is. The scheduler's own accounting costs more there than in the root.
        home = Path(*cgroup_of(self.process.pid))
        own = home / f"bench-overhead-{os.getpid()}"
        own.mkdir()
        stack.callback(own.rmdir)
        (own / "cgroup.procs").write_text(str(self.process.pid))
        stack.callback((home / "cgroup.procs").write_text, str(self.process.pid))

    def run(self, cpu, *argv, background=False):
        command = shlex.join(["taskset", "-c", str(cpu), *map(str, argv)])
        return self.ask(f"{command} </dev/null {'>/dev/null & echo $!' if background else ''}")

    def ask(self, command):
        self.process.stdin.write(f"{command}\necho {END} $?\n")
        lines = []
        while not (line := self.process.stdout.readline()).startswith(END):
            assert line, "the shell has gone"
            lines.append(line)
        assert line.split()[1] == "0", command
        return lines


def recorder_seconds(recorder):
    return sum(measure.cpu_seconds(meter.process.pid) for meter in recorder.meters)


def ping_pong(shell, recorder, program, n_batches):
    """The workload's CPU time for a switch in each batch, which includes the kernel's tracing, and
    the recorder's."""
    began_s = recorder_seconds(recorder)
    batches = [list(map(int, line.split())) for line in shell.run(SERVER_CPU, program, n_batches)]
    recorder_ns = (recorder_seconds(recorder) - began_s) * 1e9
    return {"batches_ns": [ns / n for n, ns in batches],
            "recorder_ns": recorder_ns / sum(n for n, _ in batches)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def redis(shell, server, n_batches):
    port = free_port()
    pid, = shell.run(SERVER_CPU, server, "--bind", "127.0.0.1", "--port", port, "--save", "",
                     "--dir", server.parent, background=True)
    try:
        wait_for(lambda: listens(port), "redis", interval=0.01)
        batches = [next(csv.DictReader(shell.run(
            CLIENT_CPU, "redis-benchmark", "-h", "127.0.0.1", "-p", port, "--csv", "-t", "set",
            "-r", 10_000, "-c", REDIS_CONNECTIONS, "-n", REDIS_BATCH_REQUESTS)))
            for _ in range(n_batches)]
    finally:
        shell.ask(f"kill {int(pid)}; wait")
    return {"requests_per_s": [float(batch["rps"]) for batch in batches],
            "p99_us": [float(batch["p99_latency_ms"]) * 1e3 for batch in batches]}


@contextlib.contextmanager
def recording(kind):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        shell = Shell(stack)
        recorder = stack.enter_context(kind(folder))
        recorder.start(shell.process.pid, [], EVENTS)
        time.sleep(SETTLE_S if recorder.meters else 0)
        yield shell, recorder


def one_run(kind, options, program, server, count):
    with recording(kind) as (shell, recorder):
        # In this order, since a stall: rule takes the ping-pong for a stall and has it explained.
        result = redis(shell, server, 2 if options.quick else 8) if server else {}
        result |= ping_pong(shell, recorder, program, 20 if options.quick else 250)
        recorder.stop()
        if count and recorder.meters:
            events, lost = recorder.count()
            result |= {"bytes": recorder.trace.stat().st_size / sum(events.values()), "lost": lost}
            for note in getattr(recorder, "notes", []):
                print(f"{kind.name}: {note}")
        return result


def at_rest(kind, seconds):
    with recording(kind) as (_, recorder):
        time.sleep(2)
        began_s = recorder_seconds(recorder)
        time.sleep(seconds)
        return [kind.name, f"{100 * (recorder_seconds(recorder) - began_s) / seconds:.3f}",
                f"{recorder.memory_bytes() / 1e6:.0f}"]


def quartiles(values, digits=0):
    """The median, and the middle half of the runs."""
    values = list(values)
    if len(values) < 4:
        return measure.spread(values, digits)
    low, middle, high = (f"{value:,.{digits}f}" for value in statistics.quantiles(values, n=4))
    return f"{middle} ({low} to {high})"


def print_switches(runs):
    def workload_ns(kind):
        """What else runs, on this machine or its host, only ever slows a batch."""
        return statistics.quantiles([ns for run in runs[kind] for ns in run["batches_ns"]], n=20)[0]

    def row(kind):
        kernel_ns = workload_ns(kind) - workload_ns(Nothing)
        recorder_ns = statistics.median(run["recorder_ns"] for run in runs[kind])
        bare_ns = workload_ns(BareFtrace) - workload_ns(Nothing)
        first = runs[kind][0]
        return [kind.name, f"{kernel_ns + recorder_ns:,.0f}", f"{recorder_ns:.0f}",
                f"{(kernel_ns + recorder_ns) / bare_ns:.2f}",
                f"{first['bytes']:.2f}" if "bytes" in first else "", first.get("lost", "")]

    print(f"\nA switch takes {workload_ns(Nothing):,.0f} ns untraced.")
    measure.print_table(["Ping-pong", "Adds to a switch, ns", "Of that, the recorder",
                         "Against bare ftrace", "Bytes an event", "Lost"],
                        [row(kind) for kind in runs if kind is not Nothing])


def print_server(runs):
    def pooled(kind, key):
        return [value for run in runs[kind] for value in run[key]]

    def loss(kind, rank):
        """Between the batches of that rank in ten, from the slowest."""
        own, plain = (statistics.quantiles(pooled(each, "requests_per_s"), n=10)[rank - 1]
                      for each in (kind, Nothing))
        return f"{100 - 100 * own / plain:.1f}"

    measure.print_table(
        ["Redis", "Requests a second", "Loss at the median, %", "At the best tenth, %",
         "99th percentile, µs"],
        [[kind.name, quartiles(pooled(kind, "requests_per_s")), loss(kind, 5), loss(kind, 9),
          quartiles(pooled(kind, "p99_us"))] for kind in runs])


def find_redis(folder):
    """Debian's redis-tools has the server under another name, and starts no service."""
    if not (binary := shutil.which("redis-check-rdb")):
        print("Without a server: redis-tools is not installed")
        return None
    (folder / "redis-server").symlink_to(binary)
    return folder / "redis-server"


def configure(parser):
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT",
                        help="an earlier tracedd to compare with, built in CHECKOUT/build")
    parser.add_argument("--switches-only", action="store_true",
                        help="only the ping-pong, and only beside bare ftrace")


def main():
    ensure_tracefs()
    options = measure.options(__doc__, runs=8, configure=configure, spread="middle half")
    Baseline.tree = options.baseline and options.baseline.resolve()
    kinds = []
    for kind in [Nothing, BareFtrace, Shipped] if options.switches_only else KINDS:
        if reason := kind.missing():
            print(f"Without {kind.name}: {reason}")
        else:
            kinds.append(kind)

    program = compile_workload("ping_pong", "-O2")
    runs = collections.defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        server = None if options.switches_only else find_redis(Path(folder))
        for number in range(options.runs):
            for kind in kinds[number % len(kinds):] + kinds[:number % len(kinds)]:
                runs[kind].append(one_run(kind, options, program, server, count=number == 0))
    print_switches(runs)
    if server:
        print_server(runs)
    if not options.switches_only:
        measure.print_table(["At rest", "% of one CPU", "MB beyond the ring"],
                            [at_rest(kind, 2 if options.quick else 15) for kind in kinds
                             if issubclass(kind, Narrowed) and kind is not Narrowed])


if __name__ == "__main__":
    main()
