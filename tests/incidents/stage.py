"""What a staging works with: units, the cue, evidence of the mechanism, and the victim's times.

A staging runs on the host and drives the guest. Its units share a folder. Each creates NAME.times
there when it is ready, and adds the start and the end of each request. The file "cue" tells them
that the fault is due.
"""

import contextlib
import re
import shlex
import textwrap
import time

PROGRAMS = "/opt/incidents"
CGROUPS = "/sys/fs/cgroup"
STEADY_S = 2.5  # of healthy work before the fault
FAULT_S = 2.2
SLOW_S = 0.6  # Requests this slow, one after the other, are one stall.
STALL_RANGE_S = (1.2, 8)
HEALTHY_S = 0.3  # A control whose request takes longer did stall, because the host is busy.


class NotStaged(Exception):
    """The victim did not stall as planned, so there is no truth to score against."""


def longest_stall(requests):
    """The start and the end of the longest run of slow requests, or None."""
    runs = []
    for start, end in sorted(requests):
        if end - start < SLOW_S:
            continue
        if runs and start <= runs[-1][1] + 0.1:
            runs[-1][1] = max(runs[-1][1], end)
        else:
            runs.append([start, end])
    return max(runs, key=lambda run: run[1] - run[0], default=None)


class Stage:
    def __init__(self, guest, folder, victim, equipment):
        self.guest = guest
        self.folder = folder
        self.victim = victim
        self.witness = victim  # For a real server, this is the client that times it.
        self.proof = []
        self._equipment = equipment
        self._units = {}
        self._starting = []
        self._rises = []
        self._before_stop, self._after_stop = [], []
        self._cued_at = None
        self._cued_at_in_guest = None
        self.write("log", "", mode=0o666)

    def sh(self, script, **options):
        return self.guest.run(f"set -e\n{script}", cwd=self.folder, **options).stdout

    def write(self, path, text, mode=None):
        self.guest.put(path if path.startswith("/") else f"{self.folder}/{path}", str(text), mode)

    def need(self, set_up):
        """Calls a function of equipment.py once for each boot, and returns what it returned."""
        if set_up not in self._equipment:
            self._equipment[set_up] = set_up(self)
        return self._equipment[set_up]

    def undo(self, script, after_stop=False):
        (self._after_stop if after_stop else self._before_stop).insert(0, script)

    def setting(self, path, value):
        """Changes a file of /proc or /sys until the end of the staging."""
        self.undo(f"echo {shlex.quote(self.guest.read(path).strip())} >{path}")
        self.write(path, value)

    def unit(self, name, *command, **properties):
        """Starts NAME.service. The keywords are its systemd properties."""
        self._units[name] = f"{CGROUPS}/{properties.get('Slice', 'system.slice')}/{name}.service"
        properties = {"WorkingDirectory": self.folder, "TimeoutStopSec": 5,
                      "StandardOutput": f"append:{self.folder}/log"} | properties
        self.guest.run(["systemd-run", "-q", "--collect", "--unit", name,
                        *(f"-p{key}={value}" for key, value in properties.items()),
                        *(str(word).replace("$", "$$") for word in command)])

    def _timed_unit(self, name, *command, **properties):
        self.unit(name, *command, **properties)
        self._starting.append(name)

    def c(self, name, *roles, **properties):
        self._timed_unit(name, f"{PROGRAMS}/service", name, *roles, "idle spare 3", **properties)

    def python(self, name, code, **properties):
        self._timed_unit(name, "python3", "-IS", f"{PROGRAMS}/service.py", name,
                         textwrap.dedent(code), **properties)

    def go(self, name, *arguments, **properties):
        self._timed_unit(name, f"{PROGRAMS}/gateway", name, *arguments, **properties)

    def java(self, name, job, threads, *options, **properties):
        self._timed_unit(name, "java", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", *options,
                         "-cp", PROGRAMS, "Catalog", name, job, threads, **properties)

    def client(self, name, code):
        """A Python client whose times stand for those of the victim, a real server."""
        self.python(name, code)
        self.witness = name

    def cgroup(self, name):
        return self._units[name]

    def pid(self, name):
        return int(self.guest.read(f"{self.cgroup(name)}/cgroup.procs").split()[0])

    def log(self):
        return self.guest.read(f"{self.folder}/log")

    def requests(self):
        lines = self.guest.read(f"{self.folder}/{self.witness}.times").split("\n")[:-1]
        return [tuple(map(float, line.split())) for line in lines]

    def wait(self, condition, what, timeout_s=90):
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise NotStaged(f"waited {timeout_s} s in vain for {what}. {self.log()[-600:]}")
            time.sleep(0.25)
        return value

    def ready(self):
        """Waits for the units that were started so far."""
        for name in self._starting:
            self.wait(lambda: self.guest.glob(f"{self.folder}/{name}.times")
                      or not self.guest.glob(self.cgroup(name)), f"{name} to start")
            if not self.guest.glob(self.cgroup(name)):
                raise NotStaged(f"{name} exited. {self.log()[-600:]}")
        self._starting.clear()

    def steady(self):
        """Lets the victim work in good health, so that the trace shows its habit."""
        def healthy():
            requests = self.requests()
            slow = [end for start, end in requests if end - start >= SLOW_S]
            return requests and requests[-1][1] - max([requests[0][1], *slow]) >= STEADY_S

        self.ready()
        self.wait(self.requests, "the first request", 60)
        time.sleep(STEADY_S)
        self.wait(healthy, "steady work", 30)

    def cue(self):
        """Marks the start of the fault. Call it before any act that causes one."""
        self._cued_at_in_guest = self.requests()[-1][1]
        self.write("cue", "")
        self._cued_at = time.monotonic()

    def hold(self, seconds=FAULT_S):
        """Sleeps until that long after the cue."""
        time.sleep(max(0, self._cued_at + seconds - time.monotonic()))

    def expect_stack(self, pattern, unit=None, threads=1):
        """Looks for such a function in the kernel stacks of that many of the unit's threads."""
        unit = unit or self.victim
        time.sleep(0.6)
        for _ in range(15):
            tids = self.guest.read(f"{self.cgroup(unit)}/cgroup.threads").split()
            found = []
            for tid in tids:
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    found += re.findall(pattern, self.guest.read(f"/proc/{tid}/stack"))[:1]
                if len(found) == threads:
                    self.proof.append(f"{threads} of the threads of {unit} slept in {found[0]}")
                    return
            time.sleep(0.2)
        raise NotStaged(f"too few threads of {unit} slept in {pattern}. {self.log()[-600:]}")

    def expect_rise(self, path, pattern, least):
        """By the stall's end, the numbers that the pattern's group finds must add up to more."""
        def total():
            text = "".join(self.guest.read(each) for each in self.guest.glob(path))
            return sum(map(float, re.findall(pattern, text, re.MULTILINE)))

        self._rises.append((f"{path} /{pattern}/", total, total(), least))

    def expect_cpu_time(self, unit=None):
        self.expect_rise(f"{self.cgroup(unit or self.victim)}/cpu.stat", r"usage_usec (\d+)", 1e6)

    def await_stall(self):
        """Returns the stall's start and end, once the victim has worked well again for a while."""
        def over():
            requests = [each for each in self.requests() if each[1] > self._cued_at_in_guest]
            stall = longest_stall(requests)
            return (stall and stall[1] - stall[0] >= STALL_RANGE_S[0]
                    and requests[-1][0] > stall[1] + 0.6 and stall)

        self.hold()
        try:
            start, end = self.wait(over, "a stall and its end", 10)
        except NotStaged as error:
            slowest = sorted(round(end - start, 2) for start, end in self.requests())[-5:]
            raise NotStaged(f"{error} The slowest requests took {slowest} s") from None
        if end - start > STALL_RANGE_S[1] or start > self._cued_at_in_guest + 8:
            raise NotStaged(f"the stall took {end - start:.1f} s, and began "
                            f"{start - self._cued_at_in_guest:.1f} s after the cue")
        for what, total, before, least in self._rises:
            if (rise := total() - before) < least:
                raise NotStaged(f"{what} rose by {rise:g}, not {least:g}")
            self.proof.append(f"{what} rose by {rise:g}")
        assert self.proof, "a staging must show that its mechanism was at work"
        return start, end

    def check_health(self, at):
        near = [end - start for start, end in self.requests()
                if start < at + 1.5 and end > at - 1.5]
        if max(near, default=0) > HEALTHY_S:
            raise NotStaged(f"a request of the control took {max(near):.2f} s")
        self.proof.append(f"the slowest of {len(near)} requests took {max(near, default=0):.3f} s")

    def clear(self):
        stop = [f"systemctl stop {' '.join(self._units)}"] if self._units else []
        script = "\n".join([*self._before_stop, *stop, *self._after_stop, f"rm -rf {self.folder}"])
        self.guest.run(script, check=False, cwd="/")
