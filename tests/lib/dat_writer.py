"""Writes small trace.dat files of the kinds that the guests cannot record."""

import dataclasses
import struct
import zlib

from .process import run

COMMON = [("unsigned short common_type", 2), ("unsigned char common_flags", 1),
          ("unsigned char common_preempt_count", 1), ("int common_pid", 4)]
HEADER_EVENT = (b"# compressed entry header\n\ttype_len    :    5 bits\n"
                b"\ttime_delta  :   27 bits\n\tarray       :   32 bits\n")
KALLSYMS = b"c0100000 T do_work\nc0100100 T do_more\nc0100200 T _etext\n"
PRINTK = b'0xc0200000 : "a constant"\n0xc0200010 : "%s took %ld ms"\n'
MISSED, MISSED_STORED = 1 << 31, 1 << 30
DATE, CPU_STATS, BUFFER, UNAME, OFFSET, CPU_COUNT, TSC_TO_NS = 1, 2, 3, 5, 7, 8, 14
COMPRESSORS = {"zlib": zlib.compress,
               "zstd": lambda plain: run("zstd", f"--stream-size={len(plain)}",
                                         input=plain).stdout_bytes}


def sized(code, content):
    return struct.pack(f"<{code}", len(content)) + content


def format_text(name, number, fields, print_fmt):
    lines, offset = [], 0
    for declaration, size in COMMON + fields:
        signed = int(declaration.split()[0] in ("int", "long"))
        lines.append(f"\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n")
        offset += size
    lines.insert(len(COMMON), "\n")
    return f"name: {name}\nID: {number}\nformat:\n{''.join(lines)}\nprint fmt: {print_fmt}\n"


@dataclasses.dataclass
class DatWriter:
    version: int = 6
    compression: str = "none"
    long_bytes: int = 8
    page_bytes: int = 4096
    # Each instance has a list of pages for each CPU.
    instances: dict = dataclasses.field(default_factory=lambda: {"": []})
    options: list = dataclasses.field(default_factory=list)
    cmdlines: bytes = b"100 listed\n"
    job_result: str = "REC->result"  # what the print fmt of `job` looks up

    def long(self, value):
        return (value % 2**(8 * self.long_bytes)).to_bytes(self.long_bytes, "little")

    def job(self, tid, result):
        return (struct.pack("<HBBi", 20, 0, 0, tid) + self.long(result) + self.long(0xc0100104) +
                self.long(0xc0200000) + self.long(1) + self.long(-1))

    def wakeup(self, tid, woken, name):
        return struct.pack("<HBBi16siii", 21, 0, 0, tid, name, woken, 120, 0)

    def switch(self, tid, next_tid):
        """Thread 200 goes to sleep; any other stays runnable."""
        return (struct.pack("<HBBi16sii", 22, 0, 0, tid, b"t%d" % tid, tid, 120) +
                self.long(int(tid == 200)) +
                struct.pack("<16sii", b"t%d" % next_tid, next_tid, 120))

    def enter(self, tid, number, argument=0):
        return struct.pack("<HBBi", 23, 0, 0, tid) + self.long(number) + self.long(argument) * 6

    def leave(self, tid, number):
        return struct.pack("<HBBi", 24, 0, 0, tid) + self.long(number) + self.long(0)

    def bprint(self, tid):
        return (struct.pack("<HBBi", 6, 0, 0, tid) + self.long(0xc0100000) +
                self.long(0xc0200010) + b"abc\0" + self.long(-5))

    def page(self, ts, records, missed=None):
        """The records are 1000 ticks apart. `missed` is a count, or 0 for only the flag."""
        data = b"".join(struct.pack("<I", 1000 << 5 | len(record) // 4) + record
                        for record in records)
        flags = 0 if missed is None else MISSED | (MISSED_STORED if missed else 0)
        page = struct.pack("<Q", ts) + self.long(len(data) | flags) + data + self.long(missed or 0)
        return page.ljust(self.page_bytes, b"\0")

    def _descriptions(self):
        n = self.long_bytes
        header_page = ("\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
                       f"\tfield: local_t commit;\toffset:8;\tsize:{n};\tsigned:1;\n"
                       "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
                       f"\tfield: char data;\toffset:{8 + n};\tsize:{4088 - n};\tsigned:0;\n")
        bprint = format_text("bprint", 6, [("unsigned long ip", n), ("const char * fmt", n),
                                           ("u32 buf[]", 0)],
                             '"%ps: %s", (void *)REC->ip, REC->fmt')
        job = format_text(
            "job", 20, [("long result", n), ("void * function", n), ("const char * what", n),
                        ("unsigned long args[2]", 2 * n)],
            f'"%s %ps %s", __print_symbolic({self.job_result}, {{-1, "FAILED"}}), '
            "REC->function, REC->what")
        wakeup = format_text("sched_wakeup", 21, [("char comm[16]", 16), ("int pid", 4),
                                                  ("int prio", 4), ("int target_cpu", 4)],
                             '"comm=%s pid=%d", REC->comm, REC->pid')
        switch = format_text(
            "sched_switch", 22,
            [("char prev_comm[16]", 16), ("int prev_pid", 4), ("int prev_prio", 4),
             ("long prev_state", n), ("char next_comm[16]", 16), ("int next_pid", 4),
             ("int next_prio", 4)], '"prev_pid=%d", REC->prev_pid')
        enter = format_text("sys_enter", 23, [("long id", n), ("unsigned long args[6]", 6 * n)],
                            '""')
        leave = format_text("sys_exit", 24, [("long id", n), ("long ret", n)], '""')

        def group(*texts):
            return struct.pack("<I", len(texts)) + b"".join(sized("Q", t.encode()) for t in texts)

        return [b"header_page\0" + sized("Q", header_page.encode()) +
                b"header_event\0" + sized("Q", HEADER_EVENT),
                group(bprint),
                struct.pack("<I", 3) + b"demo\0" + group(job) + b"sched\0" + group(wakeup, switch) +
                b"raw_syscalls\0" + group(enter, leave),
                sized("I", KALLSYMS), sized("I", PRINTK), sized("Q", self.cmdlines)]

    def packed(self, plain):
        packed = COMPRESSORS[self.compression](plain)
        return struct.pack("<II", len(packed), len(plain)) + packed

    def _put_cpu(self, out, pages):
        """Returns the offset and the size."""
        if not pages:
            return struct.pack("<QQ", len(out), 0)
        out += bytes(-len(out) % self.page_bytes)
        start = len(out)
        if self.compression == "none":
            out += b"".join(pages)
        else:
            out += struct.pack("<I", len(pages)) + b"".join(map(self.packed, pages))
        return struct.pack("<QQ", start, len(out) - start)

    def _put_flyrecord(self, out, cpus):
        out += b"flyrecord\0"
        table = len(out)
        out += bytes(16 * len(cpus))
        out[table:table + 16 * len(cpus)] = b"".join(self._put_cpu(out, pages) for pages in cpus)

    def _put_v6(self, out):
        out += b"".join(self._descriptions()) + struct.pack("<I", len(self.instances[""]))
        out += b"options  \0"
        for number, content in self.options:
            out += struct.pack("<H", number) + sized("I", content)
        pointers = {}
        for name in filter(None, self.instances):
            pointers[name] = len(out) + 6
            out += struct.pack("<H", BUFFER) + sized("I", bytes(8) + name.encode() + b"\0")
        out += bytes(2)
        self._put_flyrecord(out, self.instances[""])
        for name, pointer in pointers.items():
            struct.pack_into("<Q", out, pointer, len(out))
            self._put_flyrecord(out, self.instances[name])

    def _put_v7(self, out):
        is_packed = self.compression != "none"
        out += self.compression.encode() + b"\0" + b"1\0"
        pointer = len(out)
        out += bytes(8)
        options = [(CPU_COUNT, struct.pack("<I", len(self.instances[""]))), *self.options]

        for number, content in enumerate(self._descriptions(), 16):
            options.append((number, struct.pack("<Q", len(out))))
            out += struct.pack("<HHI", number, is_packed, 0)
            out += sized("Q", self.packed(content) if is_packed else content)
        for name, cpus in self.instances.items():
            start = len(out)
            out += struct.pack("<HHIQ", BUFFER, is_packed, 0, 0)
            table = [struct.pack("<I", cpu) + self._put_cpu(out, pages)
                     for cpu, pages in enumerate(cpus) if pages]
            struct.pack_into("<Q", out, start + 8, len(out) - start - 16)
            options.append((BUFFER, struct.pack("<Q", start) + name.encode() + b"\0local\0" +
                            struct.pack("<II", self.page_bytes, len(table)) + b"".join(table)))

        struct.pack_into("<Q", out, pointer, len(out))
        out += struct.pack("<HHI", 0, 0, 0) + sized("Q", b"".join(
            struct.pack("<H", number) + sized("I", content)
            for number, content in [*options, (0, bytes(8))]))

    def save(self, path):
        out = bytearray(b"\x17\x08\x44tracing%d\0" % self.version)
        out += struct.pack("<BBI", 0, self.long_bytes, self.page_bytes)
        (self._put_v6 if self.version == 6 else self._put_v7)(out)
        path.write_bytes(out)
        return path
