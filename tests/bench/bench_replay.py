"""Replays recorded pages: the cost of each stage, the floor, and the cost on many CPUs."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import measure
from bench.bench_record import run_once, workloads
from bench.recorders import TRACEFS, Tracedd
from lib.paths import BUILD
from lib.process import run

REPLAY = BUILD / "tests/bench/replay"
BUFFER_KB = 32768  # for each CPU; the workload's later events are not kept
PAGES_A_READ = 64
CPU_COUNTS = 2, 64, 256


@contextlib.contextmanager
def new_instance():
    instance = TRACEFS / "instances" / f"bench-replay-{os.getpid()}"
    instance.mkdir()
    try:
        yield instance
    finally:
        instance.rmdir()


def fetch_pages(instance, output):
    """Saves the pages of each CPU in turn. Returns the CPU time of reading them."""
    page_bytes = os.sysconf("SC_PAGE_SIZE")
    batch = memoryview(bytearray(PAGES_A_READ * page_bytes))
    pages = [batch[at:at + page_bytes] for at in range(0, len(batch), page_bytes)]
    cpu_s = 0
    for path in sorted(instance.glob("per_cpu/*/trace_pipe_raw")):
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
            with contextlib.suppress(BlockingIOError):
                while True:
                    began_s = time.thread_time()
                    size = os.readv(pipe.fileno(), pages)
                    cpu_s += time.thread_time() - began_s
                    if not output.write(batch[:size]):
                        break
    return cpu_s


def record(workload, events, folder):
    """Fills the folder that the replay program reads. Returns the CPU time of fetching."""
    (folder / "formats").mkdir(parents=True)
    shutil.copyfile(TRACEFS / "printk_formats", folder / "printk_formats")
    script = f"set -e; read _; {{ {workload.script}; }} >/dev/null"
    with new_instance() as instance, tempfile.TemporaryDirectory() as scratch, subprocess.Popen(
            ["sh", "-c", script], cwd=scratch, stdin=subprocess.PIPE) as shell:
        for name, value in [("buffer_size_kb", BUFFER_KB), ("options/overwrite", 0),
                            ("options/event-fork", 1), ("trace_clock", "boot"),
                            ("set_event_pid", shell.pid)]:
            (instance / name).write_text(str(value))
        shutil.copyfile(instance / "events/header_page", folder / "header_page")
        for event in events:
            shutil.copyfile(instance / "events" / event / "format",
                            folder / "formats" / event.replace("/", "."))
            (instance / "events" / event / "enable").write_text("1")

        shell.communicate(b"\n")
        if shell.returncode:
            sys.exit(f"the workload failed: {workload.script}")
        (instance / "tracing_on").write_text("0")
        with open(folder / "pages", "wb") as output:
            return fetch_pages(instance, output)


def replay(*arguments):
    return json.loads(run(REPLAY, *arguments, timeout=600).stdout)


def column(runs, key, digits=1):
    return measure.spread((result[key] for result in runs), digits)


def stages_row(name, folder, fetch_s, n_runs):
    runs = [replay(folder) for _ in range(n_runs)]
    fetch_ns = fetch_s * 1e9 / runs[0]["events"]
    for result in runs:
        result["floor_ns"] = fetch_ns + result["walk_ns"] + result["compress_ns"]
        result["sum_ns"] = fetch_ns + result["transcode_ns"] + result["compress_ns"]
    times = "transcode_ns", "compress_ns", "sum_ns", "floor_ns", "decode_ns"
    return [name, f"{runs[0]['events']:,}", f"{fetch_ns:.1f}", *(column(runs, k) for k in times),
            column(runs, "plain_bytes"), column(runs, "bytes", 2)]


def scale_rows(name, folder, size, n_runs):
    turns = [[replay(folder, n_cpus, size) for n_cpus in CPU_COUNTS] for _ in range(n_runs)]
    for turn in turns:
        for result in turn:
            result["ratio"] = result["cpu_ns"] / turn[0]["cpu_ns"]
    return [[name, n_cpus, f"{runs[0]['threads']} ({runs[0]['method']})", column(runs, "cpu_ns"),
             column(runs, "ratio", 2), f"{statistics.median(r['bytes'] for r in runs):.2f}",
             column(runs, "peak_mb")]
            for n_cpus, runs in zip(CPU_COUNTS, zip(*turns))]


def add_options(parser):
    parser.add_argument("--workload", action="append", choices=list(workloads(True)))
    parser.add_argument("--keep", type=Path, help="leave the recorded pages in this new folder")


def main():
    if not (TRACEFS / "instances").exists():
        os.execvp("unshare", ["unshare", "--mount", "sh", "-c",
                              f'mount -t tracefs tracefs {TRACEFS} && exec "$@"', "sh",
                              sys.executable, *sys.argv])
    options = measure.options(__doc__, configure=add_options)
    stages, scale = [], []
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        for name, workload in workloads(options.quick).items():
            if name not in (options.workload or [name]):
                continue
            # A short run under the daemon shows which events the workload's selection means.
            events = sorted(run_once(workloads(True)[name], Tracedd, None).counts)
            folder = (options.keep or Path(scratch)) / name
            stages.append(stages_row(name, folder, record(workload, events, folder), options.runs))
            scale += scale_rows(name, folder, "128M" if options.quick else "1G", options.runs)

    print("\nEach stage alone, in ns an event. The floor is fetching, a bare walk over the "
          "records, and zstd.")
    measure.print_table(["Workload", "Events", "Fetch", "Transcode", "zstd", "Sum", "Floor",
                         "Decode", "Plain bytes", "Bytes"], stages)
    print("\nA replay, not a large machine: pipes stand in for the kernel's buffers, and all "
          "threads share this machine's CPUs.")
    measure.print_table(["Workload", "CPUs", "Drain threads", "CPU, ns/event", "Against 2 CPUs",
                         "Bytes/event", "Peak MB"], scale)


if __name__ == "__main__":
    main()
