"""The result of a command, here or in a guest, and waiting for a condition."""

import dataclasses
import json
import shlex
import subprocess
import time

TIMEOUT_S = 120


@dataclasses.dataclass
class Result:
    argv: list
    returncode: int
    stdout_bytes: bytes = dataclasses.field(repr=False)
    stderr: str

    @property
    def stdout(self):
        return self.stdout_bytes.decode(errors="replace")

    def json(self):
        return json.loads(self.stdout_bytes)

    def json_lines(self):
        return [json.loads(line) for line in self.stdout_bytes.splitlines()]

    def check(self):
        if self.returncode != 0:
            raise AssertionError(self.describe(f"exited with status {self.returncode}"))
        return self

    def describe(self, what):
        return (f"{shlex.join(self.argv)} {what}\n"
                f"stdout: {self.stdout[-2000:]}\nstderr: {self.stderr[-6000:]}")


def run(*argv, check=True, timeout=TIMEOUT_S, input=b"", **options):
    """Runs a command on this machine. Other options are those of subprocess.run."""
    argv = [str(word) for word in argv]
    if "stdin" not in options:
        options["input"] = input.encode() if isinstance(input, str) else input
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    done = subprocess.run(argv, timeout=timeout, **options)
    result = Result(argv, done.returncode, done.stdout or b"",
                    (done.stderr or b"").decode(errors="replace"))
    return result.check() if check else result


def wait_for(condition, what="the condition", timeout=60, interval=0.05):
    """Calls `condition` until it gives a true value, and returns that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s in vain for {what}")
        time.sleep(interval)
    return value
