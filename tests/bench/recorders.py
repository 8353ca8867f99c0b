"""tracedd and its peers, behind one interface.

A recorder attaches to a waiting process and follows only that and its descendants. Its cost is
that of all its processes, from the moment it is recording until they have exited.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from bench.measure import Meter
from lib import trace_processor
from lib.native import Daemon, Tracectl
from lib.process import run, wait_for

TRACEFS = Path("/sys/kernel/tracing")
PEER_BUFFER_KB = 8192  # for each CPU
# Perfetto reads system calls more slowly than dd makes them, and must still get them all. Freeing
# such buffers counts toward its CPU time, so no other workload has them.
PERFETTO_SYSCALLS_BUFFER_KB = 131072
PERFETTO_WATERMARK_KB = 2048


def ensure_tracefs():
    """The peers need tracefs mounted. In a mount namespace of our own, nobody else sees that."""
    if not (TRACEFS / "instances").exists():
        os.execvp("unshare", ["unshare", "--mount", "sh", "-c",
                              f'mount -t tracefs tracefs {TRACEFS} && exec "$@"', "sh",
                              sys.executable, *sys.argv])


class Recorder(contextlib.ExitStack):
    """start(pid, selection, events) returns once events are being recorded. stop() completes
    `trace`. count() gives {event name: number} and the number lost. Leaving cleans up."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.trace = folder / "trace"
        self.meters = []

    @staticmethod
    def missing():
        """Why this recorder cannot run here, if it cannot."""

    def launch(self, *argv, **options):
        log = self.enter_context(open(self.folder / "log", "ab"))
        options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options
        process = self.enter_context(subprocess.Popen(list(map(str, argv)), **options))
        self.callback(process.kill)
        return process

    def wait_until(self, condition, process):
        def ready():
            assert process.poll() is None, (self.folder / "log").read_text(errors="replace")
            return condition()

        wait_for(ready, f"{self.name} to start")


class Tracedd(Recorder):
    name = "tracedd"

    def start(self, pid, selection, events):
        self.daemon = Daemon(self.folder)
        self.callback(self.daemon.remove)
        tracectl = self.daemon.start().tracectl
        client = self.launch(*tracectl.argv, "record", "--pid", pid, *selection, "-o", self.trace)
        self.wait_until(lambda: tracectl.json("status")["sessions"], client)
        self.meters = [Meter(client), Meter(self.daemon.process)]

    def stop(self):
        self.meters[0].finish(signal.SIGINT)
        self.meters[1].finish(signal.SIGTERM)

    def count(self):
        info = Tracectl(self.folder).json("info", self.trace)
        return info["event_counts"], info["lost"]


class Perf(Recorder):
    name = "perf record -z"

    @staticmethod
    def missing():
        return None if shutil.which("perf") else "perf is not installed"

    def start(self, pid, selection, events):
        # Without the pass over the file for build ids, which only costs perf time here.
        perf = self.launch(
            "perf", "record", "-z", "--no-buildid", "--no-buildid-cache", "--no-bpf-event",
            "-m", f"{PEER_BUFFER_KB}K", "-p", pid, "-o", self.trace,
            "-e", ",".join(event.replace("/", ":") for event in events),
            "--delay=-1", "--control=fd:0,1", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        os.write(perf.stdin.fileno(), b"enable\n")
        self.wait_until(lambda: perf.stdout.readline().startswith(b"ack"), perf)
        self.meters = [Meter(perf)]

    def stop(self):
        self.meters[0].finish(signal.SIGINT)

    def count(self):
        text = run("perf", "report", "--stats", "-i", self.trace, timeout=600).stdout
        counts = re.findall(r"^(\w+):(\w+) stats:\n\s+SAMPLE events:\s+(\d+)", text, re.MULTILINE)
        lost = re.findall(r"LOST_SAMPLES events:\s+(\d+)$", text, re.MULTILINE)
        return {f"{group}/{name}": int(n) for group, name, n in counts}, sum(map(int, lost))


class Perfetto(Recorder):
    """It gets sockets of its own, and an instance that already has the pid filter."""

    name = "Perfetto, zstd 1"
    is_narrowed = True
    programs = "traced", "traced_probes", "perfetto", "trace_processor_shell"
    CONFIG = """
        buffers {{ size_kb: 65536 }}
        write_into_file: true
        file_write_period_ms: 250
        compression {{ zstd {{ level: 1 }} }}
        data_sources {{ config {{ name: "linux.ftrace" ftrace_config {{
            instance_name: "{instance}"
            buffer_size_kb: {buffer_kb}
            drain_buffer_percent: {percent}
            compact_sched {{ enabled: true }}
            {events}
        }} }} }}
    """

    @staticmethod
    def program(name):
        return Path(os.environ.get("PERFETTO_BIN", "")) / name

    @classmethod
    def missing(cls):
        if not all(cls.program(name).is_file() for name in cls.programs):
            return f"PERFETTO_BIN does not hold {', '.join(cls.programs)}"

    def start(self, pid, selection, events):
        self.events = events
        instance = TRACEFS / "instances" / f"bench-perfetto-{os.getpid()}"
        instance.mkdir()
        self.callback(instance.rmdir)
        (instance / "tracing_on").write_text("0")
        if self.is_narrowed:
            (instance / "options/event-fork").write_text("1")
            (instance / "set_event_pid").write_text(str(pid))
        config = self.folder / "config"
        buffer_kb = (PERFETTO_SYSCALLS_BUFFER_KB if "raw_syscalls/sys_enter" in events
                     else PEER_BUFFER_KB)
        config.write_text(self.CONFIG.format(
            instance=instance.name, buffer_kb=buffer_kb,
            percent=round(100 * PERFETTO_WATERMARK_KB / buffer_kb),
            events=" ".join(f'ftrace_events: "{event}"' for event in events)))

        sockets = {f"PERFETTO_{side.upper()}_SOCK_NAME": self.folder / side
                   for side in ("producer", "consumer")}
        env = os.environ | sockets
        service = self.launch(self.program("traced"), env=env)
        self.wait_until(lambda: all(path.exists() for path in sockets.values()), service)
        probes = self.launch(self.program("traced_probes"), env=env)
        client = self.launch(self.program("perfetto"), "--txt", "-c", config, "-o", self.trace,
                             env=env)
        self.wait_until(lambda: (instance / "tracing_on").read_text() == "1\n", client)
        self.meters = [Meter(client), Meter(probes), Meter(service)]

    def stop(self):
        for meter in self.meters:
            meter.finish(signal.SIGTERM)

    def count(self):
        rows = trace_processor.query(self.trace, """
            select name, count(*) as n from ftrace_event group by name union all
            select 'lost', coalesce(sum(value), 0) from stats
            where severity = 'data_loss' and name != 'ftrace_cpu_has_data_loss'""")
        found = {row["name"]: row["n"] for row in rows}
        return {event: found.get(event.split("/")[1], 0) for event in self.events}, found["lost"]
