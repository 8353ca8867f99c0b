"""What all benchmarks need: options, the cost of a process, and tables of medians."""

import argparse
import os
import re
import statistics
import time
from pathlib import Path


def options(description, runs=5, configure=lambda parser: None, spread="range"):
    """Parses the command line, and prints the machine that the figures will belong to."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a short run that only shows it works")
    parser.add_argument("--runs", type=int, help=f"repetitions (default: {runs})")
    configure(parser)
    chosen = parser.parse_args()
    chosen.runs = chosen.runs or (1 if chosen.quick else runs)
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    print(f"{model[1] if model else os.uname().machine}, {len(os.sched_getaffinity(0))} CPUs, "
          f"Linux {os.uname().release}, load {os.getloadavg()[0]:.1f}. "
          f"Medians of {chosen.runs}, with the {spread}.", flush=True)
    return chosen


def cpu_seconds(pid):
    """Of all threads of a process, living or not. This is the id from clock_getcpuclockid(3)."""
    return time.clock_gettime(~pid << 3 | 2)


def family_cpu_seconds(pid):
    """With its children that have ended, which the kernel counts in ticks."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return cpu_seconds(pid) + (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def metric(daemon, name):
    """The sum of its series."""
    return sum(map(float, re.findall(rf"^tracedd_{name}\b.* (\S+)$",
                                     daemon.tracectl("metrics").stdout, re.MULTILINE)))


def status_field(pid, name):
    """A number from /proc/PID/status, or 0 if it is absent, as memory is from a zombie's."""
    text = Path(f"/proc/{pid}/status").read_text(errors="replace")
    found = re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0


class Meter:
    """The CPU time of a subprocess.Popen from now until it exits, and its peak memory."""

    def __init__(self, process):
        self.process = process
        self.cpu_s = -cpu_seconds(process.pid)
        self.peak_mb = 0

    def sample(self):
        # Not ru_maxrss, which starts from the size of the Python that forked the process.
        self.peak_mb = max(self.peak_mb, status_field(self.process.pid, "VmHWM") * 1024 / 1e6)

    def finish(self, number=None):
        """Sends a signal, if given one, and waits for the exit."""
        pid = self.process.pid
        self.sample()
        if number:
            os.kill(pid, number)
        while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            self.sample()
            time.sleep(0.005)
        _, status, usage = os.wait4(pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        self.cpu_s += usage.ru_utime + usage.ru_stime


def spread(values, digits=1):
    """The median, and the range if there is one."""
    values = list(values)
    low, middle, high = (f"{pick(values):,.{digits}f}" for pick in (min, statistics.median, max))
    return middle if low == high else f"{middle} ({low}-{high})"


def print_table(header, rows):
    """As Markdown, with all columns but the first aligned right."""
    rows = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * widths[0]] + ["-" * (width - 1) + ":" for width in widths[1:]])
    print()
    for first, *rest in rows:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        print(f"| {' | '.join(cells)} |", flush=True)
