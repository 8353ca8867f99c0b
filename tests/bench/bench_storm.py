"""What the shipped session costs, and what it logs, at 1,000 stalls a minute."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time

from bench import measure
from bench.always_on import FLIGHT
from lib.native import Daemon
from lib.paths import SOURCE

N_PAIRS = 100
# Time for the last stalls to get their rows.
SETTLE_S = 45
# Each pair has a file of its own. The victim writes a byte for each wait of 1.1 s. With short
# rests between them, its waits would be one long stall.
PAIRS = f"""
import fcntl, os, sys, time
end = time.monotonic() + int(sys.argv[1])
for pair in range({N_PAIRS}):
    time.sleep(0.06)
    if os.fork() == 0:
        held, taken = os.pipe(), os.pipe()
        is_victim = os.fork() == 0
        lock, tally = open(f"lock-{{pair}}", "w"), open("tally", "ab", buffering=0)
        while is_victim and os.read(held[0], 1) == b"+":
            fcntl.flock(lock, fcntl.LOCK_EX)
            fcntl.flock(lock, fcntl.LOCK_UN)
            tally.write(b"+")
            os.write(taken[1], b"+")
        while not is_victim and time.monotonic() < end:
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.write(held[1], b"+")
            time.sleep(1.1)
            fcntl.flock(lock, fcntl.LOCK_UN)
            os.read(taken[0], 1)
            time.sleep(4.9)
        os.write(held[1], b".")
        os._exit(0)
"""
BESIDE = {"The stalls alone": ":",
          "Beside a ping-pong": "taskset -c 0 perf bench sched pipe -l 2000000000"}


def endure(command, seconds):
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-"))
        shell = stack.enter_context(subprocess.Popen(["sh"], stdin=subprocess.PIPE, text=True,
                                                     cwd=folder, start_new_session=True))
        stack.callback(os.killpg, shell.pid, signal.SIGKILL)
        daemon = Daemon(folder)
        stack.callback(daemon.remove)
        daemon.configure(sessions={"flight": f"{(SOURCE / FLIGHT).read_text()}\nPid={shell.pid}\n"})
        daemon.start().tracectl("status")  # Pid= follows only the children that come later.

        shell.stdin.write(f"{command} & {sys.executable} -c '{PAIRS}' {seconds} &\n")
        shell.stdin.flush()
        time.sleep(seconds)
        shares = [measure.metric(daemon, f"{name}_cpu_seconds_total") / seconds
                  for name in ("explainer", "naming")]
        shares.append(measure.family_cpu_seconds(daemon.pid) / seconds)
        time.sleep(SETTLE_S)
        rows = daemon.tracectl("stalls", "--json").json_lines()
        counts = [sum(row["count"] for row in rows if row["mechanism"] == mechanism)
                  for mechanism in ("file-lock", "unknown")]
        log_bytes = sum(path.stat().st_size for path in (daemon.state_dir / "stalls.d").iterdir())
        return [*(f"{n:,}" for n in (os.path.getsize(f"{folder}/tally"), *counts, len(rows))),
                f"{log_bytes / 1000:,.0f}", *(f"{share:.2%}" for share in shares)]


def main():
    seconds = 20 if measure.options(__doc__, runs=1).quick else 300
    measure.print_table([f"In {seconds} s", "Stalls", "Explained", "Unexplained", "Rows", "Log, kB",
                         "Explaining", "Naming", "All of tracedd"],
                        [[name, *endure(command, seconds)] for name, command in BESIDE.items()])


if __name__ == "__main__":
    main()
