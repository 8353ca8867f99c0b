"""What UsageLog=yes costs in a minute: two daemons record one workload, and one has it on."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile

from bench import measure
from bench.measure import family_cpu_seconds, metric
from lib.native import Daemon
from lib.process import wait_for

# The threads of a quiet server: most never wake, and some do every second or more often.
THREADS = """
import threading, time
def doze(seconds):
    while True:
        time.sleep(seconds)
for seconds in [3600] * 240 + [1] * 50 + [0.1] * 10:
    threading.Thread(target=doze, args=(seconds,)).start()
"""
WORKLOADS = {"300 quiet threads": ":",
             "and a ping-pong": "taskset -c 0 perf bench sched pipe -l 2000000000"}


def read_at_next_rows(on, off):
    log = on.state_dir / "usage.d/usage.jsonl"

    def size():
        return log.stat().st_size if log.exists() else 0

    before = size()
    wait_for(lambda: size() > before, "rows", timeout=200, interval=0.5)
    metric(off, "events_total")
    return [metric(on, "events_total"), metric(on, "usage_cpu_seconds_total"),
            family_cpu_seconds(on.pid), family_cpu_seconds(off.pid)]


def main():
    every_s = 5 if measure.options(__doc__, runs=1).quick else 60
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-"))
        shell = stack.enter_context(subprocess.Popen(["sh"], stdin=subprocess.PIPE, text=True,
                                                     start_new_session=True))
        stack.callback(os.killpg, shell.pid, signal.SIGKILL)
        on, off = Daemon(folder), Daemon(folder)
        for daemon, word in (on, "yes"), (off, "no"):
            stack.callback(daemon.remove)
            daemon.configure(
                f"[Daemon]\nUsageLog={word}\nUsageLogEvery={every_s}s\nStallCpuPercent=0\n",
                {"x": f"[Session]\nPid={shell.pid}\nSchedSource=auto\nTrigger=stall:1h\n"})
            daemon.start().tracectl("status")  # Pid= follows only the children that come later.
        print(f"{sys.executable} -c '{THREADS}' &", file=shell.stdin, flush=True)

        table, before = [], read_at_next_rows(on, off)
        for name, command in WORKLOADS.items():
            print(f"{command} &", file=shell.stdin, flush=True)
            after = read_at_next_rows(on, off)
            events, rows_s, on_s, off_s = (now - then for now, then in zip(after, before))
            table.append([name, f"{events / every_s:,.0f}",
                          *(f"{cpu_s * 1000:,.0f}" for cpu_s in (rows_s, on_s, off_s))])
            before = after
    measure.print_table([f"In {every_s} s", "Events a second", "Making the rows, CPU ms",
                         "All, with the log", "All, without"], table)


if __name__ == "__main__":
    main()
