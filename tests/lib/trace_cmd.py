"""trace-cmd's reading of a trace.dat as the judge of ours."""

import codecs
import collections
import functools
import re

import pytest

from .paths import SHARED
from .process import run
from .workloads import compile_workload

codecs.register_error("each_byte", lambda error: ("\ufffd", error.start + 1))


def as_text(raw):
    return raw.split(b"\0")[0].decode(errors="each_byte")


def by_cpu(events):
    """Events with equal times on two CPUs have no order, so only each CPU's is compared."""
    return sorted(events, key=lambda event: (event["cpu"], event["ts"]))


@functools.cache
def dump_program():
    flags = run("pkg-config", "--cflags", "--libs", "libtracecmd", "libtraceevent").stdout
    return compile_workload("dump_dat", *flags.split())


class Recording:
    def __init__(self, path):
        self.path = path
        self.events = by_cpu(run(dump_program(), path).json_lines())

    def _part(self, name):
        return run("trace-cmd", "dump", f"--{name}", "-i", self.path).stdout

    @functools.cached_property
    def addresses(self):
        found = collections.defaultdict(set)
        for address, name in re.findall(r"^([0-9a-f]+) \w (\S+)", self._part("kallsyms"), re.M):
            found[name].add(int(address, 16))
        return found

    @functools.cached_property
    def strings(self):
        lines = re.findall(r'^(0x[0-9a-f]+) : "(.*)"$', self._part("printk"), re.M)
        return {int(address, 16): text for address, text in lines}

    def _number_agrees(self, ours, number):
        """A code address or a constant string is shown as text, which must lead back to it."""
        if not isinstance(ours, str):
            return ours == number
        number %= 2**64
        if number in self.strings:
            return ours == self.strings[number]
        if match := re.search(r"(?<![\w+])0x([0-9a-f]+)", ours):
            return int(match[1], 16) == number
        name, _, offset = ours.partition("+")
        return number - int(offset or "0", 16) in self.addresses[name]

    def _agrees(self, ours, kind, value, width=None, signed=None):
        if kind == "int":
            return self._number_agrees(ours, value)
        raw = bytes.fromhex(value)
        if isinstance(ours, str):
            return ours == raw.hex() or (kind == "text" and ours == as_text(raw))
        if not ours:
            return not raw
        width = width or len(raw) // len(ours)
        numbers = [int.from_bytes(raw[at:at + width], "little", signed=signed)
                   for at in range(0, len(raw), width)]
        return len(ours) == len(numbers) and all(map(self._number_agrees, ours, numbers))

    def assert_agrees(self, events):
        """`events`, from `tracectl print --json`, are these, with every field the same."""
        assert len(events) == len(self.events)
        wrong = {}
        for ours, theirs in zip(by_cpu(events), self.events):
            for key in "ts", "cpu", "tid", "event":
                assert ours[key] == theirs[key], (ours, theirs)
            assert list(ours["fields"]) == list(theirs["fields"]), (ours, theirs)
            for name, field in theirs["fields"].items():
                if not self._agrees(ours["fields"][name], *field):
                    wrong[ours["event"], name] = ours["fields"][name], field
        assert not wrong, "\n".join(map(str, wrong.items()))


def shared_recording(folder, name):
    packed = SHARED / "traces" / f"{name}.dat.zst"
    if not packed.exists():
        pytest.skip(f"TRACEDD_SHARED has no traces/{packed.name}")
    run("zstd", "-dq", packed, "-o", folder / "trace.dat")
    return folder / "trace.dat"
