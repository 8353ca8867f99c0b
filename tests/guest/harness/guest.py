"""What a test sees of a guest: commands, files, the journal and tracedd's unit."""

import contextlib
import itertools
import posixpath
import signal
import time
from pathlib import Path

from lib.process import TIMEOUT_S, Result, wait_for
from lib.workloads import compile_workload

from . import coverage, sanitizers
from .install import guest_build
from .machine import Machine, MachineError
from .matrix import KERNELS
from .toolchain import toolchain

SCRATCH = "/scratch"
RESET = "/usr/local/lib/test-reset"
USERS = """\
g tracedd -
u member 1001 - /scratch /bin/bash
u member2 1002 - /scratch /bin/bash
u outsider 1003 - /scratch /bin/bash
m member tracedd
m member2 tracedd
"""


class Process:
    """A command that runs in the guest, in a process group of its own."""

    def __init__(self, machine, argv, pid):
        self._machine = machine
        self.argv = argv
        self.pid = pid

    def output(self, timeout=0):
        """The Result so far. Its returncode is None while the command runs."""
        reply, data = self._machine.call("wait", pid=self.pid, timeout=timeout)
        split = reply["stdout_bytes"]
        return Result(self.argv, reply["status"], data[:split],
                      data[split:].decode(errors="replace"))

    def poll(self):
        return self.output().returncode

    def wait(self, timeout=TIMEOUT_S, check=True):
        result = self.output(timeout)
        if result.returncode is None:
            self.kill()
            raise AssertionError(result.describe(f"still ran after {timeout} s"))
        return result.check() if check else result

    def send_signal(self, number, group=False):
        self._machine.call("signal", pid=self.pid, number=int(number), group=group)

    def kill(self):
        self.send_signal(signal.SIGKILL, group=True)


class Guest:
    """Relative paths are under /scratch, which everyone may write and each test finds empty."""

    def __init__(self, hardware, installed):
        self.kernel = hardware.kernel
        self.version = KERNELS[self.kernel].version
        self.system = hardware.system
        self.build = guest_build(self.system) if installed else None
        self.cpus = hardware.cpus
        self.host_dir = None  # where fetch() puts files; set for each test
        self._serial = itertools.count()
        self._journal_since = time.time()
        self._counts_coverage = installed and self.build.option("b_coverage")
        self.sanitized = installed and "address" in self.build.option("b_sanitize")
        self._environment = ((coverage.ENVIRONMENT if self._counts_coverage else {})
                             | (sanitizers.ENVIRONMENT if self.sanitized else {}))
        archive = self.build.archive if installed else None
        self._machine = Machine.resume(hardware)
        try:
            if installed:
                self._install(archive)
        except BaseException:
            self._machine.close()
            raise

    def _install(self, archive):
        self.put(RESET, Path(__file__).with_name("reset"))
        self.put("/etc/sysusers.d/users-for-tests.conf", USERS)
        self.unpack(archive)
        if self._counts_coverage:
            coverage.prepare(self)
        if self.sanitized:
            sanitizers.prepare(self)
        self.run("systemd-sysusers && "
                 "systemd-tmpfiles --create --prefix=/var/lib/tracedd --prefix=/run/tracedd && "
                 f"{RESET} save")

    def unpack(self, archive):
        """Extracts a tar archive over the root folder."""
        self.run(["tar", "-xC/", "--no-overwrite-dir", "--keep-directory-symlink"], input=archive)

    def close(self):
        with contextlib.closing(self._machine), contextlib.suppress(MachineError):
            if self._counts_coverage:
                coverage.collect(self)

    def reset(self):
        """Undoes a test. Returns whether the guest is fit for another."""
        self._machine.call("kill_all")
        fit = self.run([RESET], check=False, cwd="/").returncode == 0
        self._machine.call("set_clock", now_ns=time.time_ns())
        self._journal_since = time.time()
        return fit

    def reboot(self):
        """A real one. The service is then stopped, and /scratch empty: the initramfs makes it."""
        self.run(f"rm -r {SCRATCH} && systemd-run --on-active=1s --timer-property=AccuracySec=1ms "
                 "systemctl reboot", cwd="/")
        self._machine.boot_again(is_shutting_down=True)

    def cut_power(self, after):
        """Runs a script, kills QEMU as soon as that has ended, and boots from the disk."""
        self.run(f"rm -r {SCRATCH}; sync; {after}", cwd="/")
        self._machine.boot_again(is_shutting_down=False)

    def spawn(self, command, input=b"", user=None, env=None, cwd=SCRATCH):
        """Starts a list of arguments, or a string as a bash script, and returns its Process."""
        argv = ["bash", "-c", command] if isinstance(command, str) else list(map(str, command))
        stdin = input.encode() if isinstance(input, str) else input
        env = self._environment | (env or {})
        reply, _ = self._machine.call("spawn", stdin, argv=argv, env=env, cwd=cwd, user=user)
        return Process(self._machine, argv, reply["pid"])

    def run(self, command, check=True, timeout=TIMEOUT_S, **options):
        """Like spawn(), but waits for the Result, and fails the test unless check=False."""
        return self.spawn(command, **options).wait(timeout, check)

    def tracectl(self, *arguments, **options):
        return self.run(["tracectl", *arguments], **options)

    def systemctl(self, *arguments, **options):
        return self.run(["systemctl", *arguments], **options)

    def put(self, path, content, mode=None):
        """Writes text, bytes, or the file at a pathlib.Path. Returns the absolute path."""
        if isinstance(content, Path):
            mode = mode or content.stat().st_mode & 0o777
            content = content.read_bytes()
        path = posixpath.join(SCRATCH, path)
        data = content.encode() if isinstance(content, str) else content
        self._machine.call("put", data, path=path, mode=mode)
        return path

    def get(self, path):
        return self._machine.call("get", path=posixpath.join(SCRATCH, path))[1]

    def read(self, path):
        return self.get(path).decode(errors="replace")

    def fetch(self, path):
        """Copies a file to the host, where reading it is far quicker. Returns its path there."""
        copy = self.host_dir / f"{next(self._serial)}-{posixpath.basename(path)}"
        copy.write_bytes(self.get(path))
        return copy

    def glob(self, pattern):
        return self._machine.call("glob", pattern=posixpath.join(SCRATCH, pattern))[0]["paths"]

    def compile(self, name, *flags, **options):
        """Compiles tests/workloads/NAME.c for this guest. Returns the program's path here."""
        options.setdefault("compiler", toolchain(self.system).c_compiler)
        return compile_workload(name, *flags, **options)

    def workload(self, name, *flags, **options):
        """Like compile(), but copies the program in, and returns its path in the guest."""
        return self.put(name, self.compile(name, *flags, **options))

    def wait_for(self, condition, what=None, timeout=TIMEOUT_S):
        """Waits until a function returns a true value, or until a command succeeds."""
        if callable(condition):
            return wait_for(condition, what or "the condition", timeout, interval=0.2)
        return self.wait_for(lambda: self.run(condition, check=False).returncode == 0,
                             what or str(condition), timeout)

    def sanitizer_findings(self):
        return sanitizers.findings(self) if self.sanitized else ""

    def journal(self, unit="tracedd", output="cat"):
        """What a unit (or a glob, or with None the whole system) logged during this test."""
        units = f"-u '{unit}'" if unit else ""
        return self.run(f"journalctl --sync; journalctl -q -o {output} {units} "
                        f"--since @{self._journal_since:.6f}").stdout

    def daemon_warnings(self):
        """Those of this test that have reached the journal. It costs one short process."""
        return self.run(["journalctl", "-q", "-o", "cat", "--since", f"@{self._journal_since:.6f}",
                         "SYSLOG_IDENTIFIER=tracedd", "PRIORITY=4"], check=False, cwd="/").stdout

    def console(self):
        return self._machine.console()

    def froze(self):
        return self._machine.froze()

    def start_daemon(self, config=None, sessions=None):
        """Starts tracedd.service. `config` replaces tracedd.conf, and `sessions`, a dict from
        name to text, all of sessions.d. The shipped files apply otherwise."""
        if config is not None:
            self.put("/etc/tracedd/tracedd.conf", config)
        if sessions is not None:
            self.run("rm -f /etc/tracedd/sessions.d/*")
            for name, text in sessions.items():
                self.put(f"/etc/tracedd/sessions.d/{name}.conf", text)
        self.systemctl("start", "tracedd")

    def daemon_pid(self):
        """0 if the service is not running."""
        return int(self.systemctl("show", "--value", "-p", "MainPID", "tracedd").stdout)

    def instances(self):
        """The names of the tracefs instances."""
        return [posixpath.basename(path) for path in self.glob("/sys/kernel/tracing/instances/*")]
