"""Traces with any content, made without root from ring-buffer pages that are built here."""

import struct
import subprocess

from .paths import BUILD

MS = 1_000_000
START_NS = 1000 * MS
# 2026-01-02T03:02:10Z
REALTIME_NS = 1767322930 * 1000 * MS
CLONE_THREAD = 0x10000
COMPRESSIONS = ["zstd", "deflate", "none"]

PAGE_BYTES = 4096
HEADER_PAGE = ("\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
               "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
               "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
               "\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n")
TIME_STAMP = 31
MISSED_WITH_COUNT = 3 << 30

# A field is its declaration and its code for `struct`.
COMMON = [("unsigned short common_type", "H"), ("unsigned char common_flags", "B"),
          ("unsigned char common_preempt_count", "B"), ("int common_pid", "i")]
EVENTS = {
    "sched/sched_switch": [
        ("char prev_comm[16]", "16s"), ("pid_t prev_pid", "i"), ("int prev_prio", "i"),
        ("long prev_state", "q"), ("char next_comm[16]", "16s"), ("pid_t next_pid", "i"),
        ("int next_prio", "i")],
    "sched/sched_waking": [
        ("char comm[16]", "16s"), ("pid_t pid", "i"), ("int prio", "i"), ("int target_cpu", "i")],
    "sched/sched_process_exec": [
        ("char filename[32]", "32s"), ("pid_t pid", "i"), ("pid_t old_pid", "i")],
    "sched/sched_process_exit": [("char comm[16]", "16s"), ("pid_t pid", "i"), ("int prio", "i")],
    "sched/sched_process_free": [("char comm[16]", "16s"), ("pid_t pid", "i"), ("int prio", "i")],
    "task/task_newtask": [
        ("pid_t pid", "i"), ("char comm[16]", "16s"), ("unsigned long clone_flags", "Q"),
        ("short oom_score_adj", "h")],
    "task/task_rename": [
        ("pid_t pid", "i"), ("char oldcomm[16]", "16s"), ("char newcomm[16]", "16s"),
        ("short oom_score_adj", "h")],
    "raw_syscalls/sys_enter": [("long id", "q"), ("unsigned long args[6]", "6Q")],
    "raw_syscalls/sys_exit": [("long id", "q"), ("long ret", "q")],
    "test/tick": [("unsigned long n", "Q")],
}


def as_bytes(value):
    return value.encode() if isinstance(value, str) else value


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Protobuf from (tag, number or bytes) pairs."""
    return b"".join(varint(tag << 3) + varint(value) if isinstance(value, int)
                    else varint(tag << 3 | 2) + varint(len(as_bytes(value))) + as_bytes(value)
                    for tag, value in fields)


def format_text(name, number, fields):
    lines, offset = [], 0
    for declaration, code in COMMON + fields:
        size = struct.calcsize("<" + code)
        lines.append(f"\tfield:{declaration};\toffset:{offset};\tsize:{size};"
                     f"\tsigned:{int(code[-1] in 'bhiq')};\n")
        offset += size
    return f"name: {name}\nID: {number}\nformat:\n{''.join(lines)}\nprint fmt: \"\"\n"


class Trace:
    """Add events in time order, with times in nanoseconds from the start; then save()."""

    def __init__(self, host="alpha", session=1, start_ns=START_NS, realtime_ns=None,
                 compress="zstd", events=None, firings=(), kernel="6.12.0"):
        self.start_ns = start_ns
        self.events = (events or {}) | EVENTS
        self.lines, self.pages, self.last_ns = [], {}, start_ns
        self.running = {}
        realtime_ns = realtime_ns or REALTIME_NS + start_ns - START_NS
        self.booted_ns = realtime_ns - start_ns
        header = message(
            (4, message((1, host), (2, kernel), (4, "x86_64"), (5, f"boot of {host}"), (6, 4))),
            (5, message((1, start_ns), (2, realtime_ns), (3, start_ns), (4, start_ns))),
            (6, f"{host:8.8}{session:8}"), (7, message((31, COMPRESSIONS.index(compress)))),
            (8, start_ns), (10, "record"),
            *((11, message((1, start_ns + ts), (2, rule))) for ts, rule in firings))
        self._say("open", header, HEADER_PAGE)
        for number, (name, fields) in enumerate(self.events.items(), 1):
            group, name = name.split("/")
            self._say("format", group, format_text(name, number, fields))
        self._say("catalog")

    def _say(self, verb, *arguments):
        words = (str(a) if isinstance(a, int) else "x" + as_bytes(a).hex() for a in arguments)
        self.lines.append(" ".join([verb, *words]))

    def task(self, tid, name, pid=None, ppid=1, ns_pid=0, cgroup="", container=""):
        """One that was there from the start. `container` is NAME IMAGE POD NAMESPACE RUNTIME."""
        self._say("task", tid, pid or tid, ppid, ns_pid, name, cgroup, container)
        self._say("tasks")

    def span(self, tid, start, end, name, provider):
        self._say("span", tid, self.start_ns + start, self.start_ns + end, name, provider)

    def set_clock(self, ts, by_ns):
        """Steps the wall clock."""
        ts += self.start_ns
        self._say("clock", ts - 1, self.booted_ns + ts - 1)
        self.booted_ns += by_ns
        self._say("clock", ts, self.booted_ns + ts)

    def event(self, ts, cpu, tid, name, *values, lost=0):
        """`lost` events were overwritten before this one."""
        codes = "".join(code for _, code in COMMON + self.events[name])
        number = list(self.events).index(name) + 1
        record = struct.pack("<" + codes, number, 0, 0, tid, *map(as_bytes, values))
        record += bytes(-len(record) % 4)
        ts += self.start_ns
        self.last_ns = max(self.last_ns, ts)
        if cpu in self.pages and (lost or len(self.pages[cpu]["data"]) > PAGE_BYTES - 200):
            self.end_chunk(cpu)
        page = self.pages.setdefault(cpu, {"ts": ts, "last": ts, "lost": lost, "data": b""})
        delta, page["last"] = ts - page["last"], ts
        if not 0 <= delta < 2**27:
            page["data"] += struct.pack("<II", TIME_STAMP | ts % 2**27 << 5, ts >> 27)
            delta = 0
        page["data"] += struct.pack("<I", len(record) // 4 | delta << 5) + record
        if name.startswith(("task/", "sched/sched_process")):
            self.end_chunk(cpu)
            self._say("tasks")

    def switch(self, ts, cpu, tid, name, state=1):
        """Switches from whoever runs on that CPU."""
        prev, prev_name = self.running.get(cpu, (0, f"swapper/{cpu}"))
        self.running[cpu] = tid, name
        self.event(ts, cpu, prev, "sched/sched_switch", prev_name, prev, 120, state if prev else 0,
                   name, tid, 120)

    def idle(self, ts, cpu, state=1):
        self.switch(ts, cpu, 0, f"swapper/{cpu}", state)

    def rename(self, ts, cpu, name):
        tid, old = self.running[cpu]
        self.event(ts, cpu, tid, "task/task_rename", tid, old, name, 0)
        self.running[cpu] = tid, name

    def end_chunk(self, cpu, times=1, step_ns=0):
        """With `times`, the chunk's page is repeated, each `step_ns` after the last."""
        page = self.pages.pop(cpu)
        commit = len(page["data"]) | (MISSED_WITH_COUNT if page["lost"] else 0)
        data = struct.pack("<QQ", page["ts"], commit) + page["data"]
        data += struct.pack("<Q", page["lost"])
        self._say("page", cpu, data.ljust(PAGE_BYTES, b"\0"), times, step_ns)

    def save(self, path):
        for cpu in list(self.pages):
            self.end_chunk(cpu)
        self._say("close", self.last_ns)
        with open(path, "wb") as output:
            subprocess.run([BUILD / "tests/unit/trace/make_trace"], stdout=output, check=True,
                           input="\n".join(self.lines).encode())
        return path


def busy(n_ms=100, **options):
    """Two services that take turns on two CPUs, with a numbered tick in each turn."""
    trace = Trace(**options)
    workers = [(100, "api"), (200, "db")]
    for tid, name in workers:
        trace.task(tid, name, cgroup=f"/system.slice/{name}.service")
    for n in range(n_ms * 4):
        ts, cpu = n * MS // 4, n % 2
        tid, name = workers[cpu]
        trace.switch(ts + 1000, cpu, tid, name)
        trace.event(ts + 2000, cpu, tid, "test/tick", n)
        trace.event(ts + 3000, cpu, tid, "sched/sched_waking", workers[1 - cpu][1],
                    workers[1 - cpu][0], 120, 1 - cpu)
        trace.idle(ts + MS // 5, cpu)
    return trace
