"""The built programs, run on this machine.

This machine may be somebody's workstation. A test here records only processes that it started
(`--only`, `--pid`); everything else belongs in a guest.
"""

import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from . import turns
from .paths import TRACECTL, TRACEDD
from .process import TIMEOUT_S, run, wait_for


class Tracectl:
    """Calling it runs tracectl in `cwd`, and fails the test on failure unless check=False."""

    def __init__(self, cwd, socket_path=None):
        self.cwd = cwd
        self.argv = [str(TRACECTL)] + (["--socket", str(socket_path)] if socket_path else [])
        self._children = []

    def __call__(self, *arguments, env=None, **options):
        options.setdefault("cwd", self.cwd)
        return run(*self.argv, *arguments, env=os.environ | (env or {}), **options)

    def json(self, command, *arguments, **options):
        return self(command, "--json", *arguments, **options).json()

    def events(self, trace, *arguments):
        """The events of a file, as `print --json` gives them."""
        return self("print", "--json", trace, *arguments).json_lines()

    def spawn(self, *arguments, **options):
        """Returns a subprocess.Popen, which is killed after the test if it still runs."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                   "stderr": subprocess.PIPE, "cwd": self.cwd} | options
        child = subprocess.Popen([*self.argv, *map(str, arguments)], **options)
        self._children.append(child)
        return child

    def close(self):
        for child in self._children:
            with child:
                child.kill()


class Daemon:
    """A tracedd with a socket, a configuration and a state directory of its own."""

    def __init__(self, cwd):
        # Not under the test's folder, whose path may be too long for a socket.
        self._folder = tempfile.TemporaryDirectory(prefix="tracedd-")
        self.folder = Path(self._folder.name)
        self.socket = self.folder / "tracedd.sock"
        self.state_dir = self.folder / "state"
        self.config = self.folder / "tracedd.conf"
        self.tracectl = Tracectl(cwd, self.socket)
        self.process = None
        self.state_dir.mkdir()
        (self.folder / "sessions.d").mkdir()
        (self.folder / "log").touch()
        self.configure("[Daemon]\n")

    def configure(self, config=None, sessions=None):
        """Writes tracedd.conf, and sessions.d/NAME.conf for each entry of `sessions`."""
        if config is not None:
            self.config.write_text(config)
        for name, text in (sessions or {}).items():
            (self.folder / "sessions.d" / f"{name}.conf").write_text(text)

    def start(self, env=None, wrapper=(), program=TRACEDD, options=()):
        """Returns once the daemon listens. `wrapper` is a command that execs the daemon."""
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [*wrapper, program, "--socket", self.socket, "--state-dir", self.state_dir,
                 "--config", self.config, *options],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | (env or {}))
        wait_for(self._listens, "the daemon's socket", interval=0.01)
        return self

    def _listens(self):
        assert self.process.poll() is None, f"tracedd did not start:\n{self.log()}"
        for kind in socket.SOCK_STREAM, socket.SOCK_SEQPACKET:
            with socket.socket(socket.AF_UNIX, kind) as probe:
                if probe.connect_ex(str(self.socket)) == 0:
                    return True
        return False

    @property
    def pid(self):
        return self.process.pid

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def stop(self, number=signal.SIGTERM):
        """Signals the daemon and returns its exit status."""
        process, self.process = self.process, None
        process.send_signal(number)
        try:
            return process.wait(TIMEOUT_S)
        finally:
            process.kill()

    def remove(self):
        """Stops the daemon if it runs, and deletes its files. Returns its status and its log."""
        self.tracectl.close()
        status = self.stop() if self.process else 0
        log = self.log()
        self._folder.cleanup()
        return status, log

    def close(self):
        """A daemon that crashed or stalled, or that a sanitizer complains about, fails the test."""
        status, log = self.remove()
        print(f"tracedd's log:\n{log}")
        assert status == 0, f"tracedd exited with status {status}:\n{log}"
        turns.assert_no_stall(log)
