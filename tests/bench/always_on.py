"""The ways to record the scheduler all the time, as recorders for the overhead benchmark."""

import contextlib
import ctypes
import os
import re
import struct
import threading
from pathlib import Path

from bench import measure
from bench.recorders import TRACEFS, Perf, Perfetto, Recorder, Tracedd
from lib.native import Daemon
from lib.paths import SOURCE, TRACEDD

EVENTS = ["sched/sched_switch", "sched/sched_waking", "sched/sched_wakeup_new"]
PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, PERF_FLAG_PID_CGROUP = 1, 9, 4
FLIGHT = "systemd/sessions.d/flight.conf"


def cgroup_of(pid):
    """The unified hierarchy's folder, and the process's path in it."""
    root = re.search(r"^\S+ (\S+) cgroup2 ", Path("/proc/mounts").read_text(), re.M)[1]
    path = re.search(r"^0::/(.*)", Path(f"/proc/{pid}/cgroup").read_text(), re.M)[1]
    return Path(root), path


class Nothing(Recorder):
    name = "No tracing"

    def start(self, pid, selection, events):
        pass

    def stop(self):
        pass

    def count(self):
        return {}, 0


class CgroupHook(Nothing):
    """While any perf event belongs to a cgroup, the kernel calls perf at every switch. Events for
    the whole machine do not cause that, so this much of `Shipped` is the benchmark's own."""

    name = "An idle perf event on the cgroup"

    def start(self, pid, selection, events):
        root, path = cgroup_of(pid)
        folder = os.open(root / path, os.O_RDONLY)
        self.callback(os.close, folder)
        attributes = struct.pack("IIQ48x", PERF_TYPE_SOFTWARE, 64, PERF_COUNT_SW_DUMMY)
        for cpu in os.sched_getaffinity(0):
            fd = ctypes.CDLL(None).syscall(PERF_EVENT_OPEN[os.uname().machine], attributes, folder,
                                           cpu, -1, ctypes.c_ulong(PERF_FLAG_PID_CGROUP))
            assert fd >= 0, "perf_event_open failed"
            self.callback(os.close, fd)


class BareFtrace(Nothing):
    """The kernel's part of any tracer that uses ftrace: no filter, and nobody reads."""

    name = "Bare ftrace, with no reader"

    def start(self, pid, selection, events):
        instance = TRACEFS / "instances" / f"bench-bare-{os.getpid()}"
        instance.mkdir()
        self.callback(instance.rmdir)
        (instance / "trace_clock").write_text("boot")
        for event in events:
            (instance / "events" / event / "enable").write_text("1")


class Narrowed(Recorder):
    """The shipped session with Pid=, so that it takes the stacks of no other program."""

    name = "tracedd as shipped, with Pid="
    program = TRACEDD

    def configuration(self, pid):
        return f"{(SOURCE / FLIGHT).read_text()}\nPid={pid}\n"

    def start(self, pid, selection, events):
        self.daemon = Daemon(self.folder)
        self.daemon.configure(sessions={"flight": self.configuration(pid)})
        self.callback(self.daemon.remove)
        self.daemon.start(program=self.program)
        sessions = self.daemon.tracectl.json("status")["sessions"]
        assert sessions, self.daemon.log()
        self.notes = sessions[0]["notes"]
        self.instance = Path(sessions[0]["marker_path"]).parent
        self.meters = [measure.Meter(self.daemon.process)]

    def stop(self):
        self.daemon.tracectl("stop", "flight", "-o", self.trace)

    def count(self):
        info = self.daemon.tracectl.json("info", self.trace)
        return info["event_counts"], info["lost"]

    def memory_bytes(self):
        """In the process and in the kernel, without the ring."""
        process = Path(f"/proc/{self.daemon.pid}")
        mappings = re.findall(r"^[0-9a-f]+-[0-9a-f]+ (.*)\n(?:.*\n)*?Rss: +(\d+)",
                              (process / "smaps").read_text(), re.MULTILINE)
        own_kib = sum(int(kib) for name, kib in mappings if not re.search("bpf-map|memfd:", name))
        objects = {}
        for path in (process / "fdinfo").iterdir():
            fields = dict(re.findall(r"^(\w+):\s+(\S+)", path.read_text(), re.MULTILINE))
            if "memlock" in fields:
                objects[fields.get("map_id"), fields.get("prog_id")] = int(fields["memlock"])
        ftrace_kib = int((self.instance / "buffer_total_size_kb").read_text())
        return (own_kib + ftrace_kib) * 1024 + sum(objects.values())


class Shipped(Narrowed):
    """As near to the whole machine's cost as can be had without other programs' stacks.

    Pid= adds two things to each switch that the shipped session lacks: perf events for each thread,
    and ftrace's pid filter. So this one has Cgroup=, whose perf events belong to the CPUs, and the
    pid filter is lifted. ftrace then records when any task begins and ends, as it does when
    shipped. The BPF programs and the stacks stay narrowed."""

    name = "tracedd as shipped"

    def configuration(self, pid):
        _, path = cgroup_of(pid)
        return f"{(SOURCE / FLIGHT).read_text()}\nCgroup=/{path}\n"

    def start(self, pid, selection, events):
        super().start(pid, selection, events)
        done = threading.Event()
        lifter = threading.Thread(target=self.lift_pid_filter, args=(done,))
        lifter.start()
        self.callback(lifter.join)
        self.callback(done.set)

    def lift_pid_filter(self, done):
        """The daemon puts it back when it finds a new thread in the cgroup."""
        path = self.instance / "set_event_pid"
        with contextlib.suppress(OSError):  # the session has stopped
            while True:
                if path.read_text():
                    path.write_text("")
                if done.wait(0.05):
                    return


class Baseline(Narrowed):
    """Another build with its own shipped session, which must record nothing but the scheduler and
    names, since it is not narrowed."""

    name = "tracedd, the baseline"
    tree = None

    @classmethod
    def missing(cls):
        return None if cls.tree else "--baseline names no checkout"

    @property
    def program(self):
        return self.tree / "build/tracedd"

    def configuration(self, pid):
        text = (self.tree / FLIGHT).read_text()
        return text if "\nPreset=sched spans\n" in text else f"{text}\nPid={pid}\n"


class WholePerfetto(Perfetto):
    """tracectl counts its events, so only Perfetto's recorder need be built."""

    is_narrowed = False
    programs = "traced", "traced_probes", "perfetto"
    count = Tracedd.count


class NarrowedPerf(Perf):
    name = "perf record -z -p"


KINDS = [Nothing, BareFtrace, Shipped, CgroupHook, Narrowed, Baseline, WholePerfetto, NarrowedPerf]
