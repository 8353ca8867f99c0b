"""Runs inside the guest and serves the host's requests, one at a time, over a virtio port.

A message in either direction is two 32-bit lengths, a JSON object and a payload. A request names
a method of Agent and its arguments. The output of a process goes to memory files, not pipes, so
nothing blocks while the host is not reading.
"""

import glob
import json
import os
import select
import signal
import struct
import subprocess
import time

LENGTHS = struct.Struct("<II")
ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/sbin:/usr/bin",
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "SYSTEMD_PAGER": "",
}


def read_exactly(read, size):
    data = bytearray()
    while len(data) < size:
        part = read(min(size - len(data), 32768))
        if not part:
            raise EOFError("the other side of the agent's port is gone")
        data += part
    return bytes(data)


def receive(read):
    header_bytes, payload_bytes = LENGTHS.unpack(read_exactly(read, LENGTHS.size))
    return json.loads(read_exactly(read, header_bytes)), read_exactly(read, payload_bytes)


def encode(header, payload=b""):
    text = json.dumps(header).encode()
    return LENGTHS.pack(len(text), len(payload)) + text + payload


def memory_file(data=b""):
    file = open(os.memfd_create("agent"), "r+b")
    file.write(data)
    file.seek(0)
    return file


def contents(file):
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)


def write_text(path, text):
    with open(path, "w") as file:
        file.write(text)


class Agent:
    """Each method takes the request's payload first, and returns a header and a payload."""

    def __init__(self):
        self.children = {}

    def set_clock(self, _, now_ns):
        time.clock_settime_ns(time.CLOCK_REALTIME, now_ns)
        return {}, b""

    def spawn(self, stdin, argv, env, cwd, user):
        if user:
            argv = ["setpriv", "--reuid", user, "--regid", user, "--init-groups", "--", *argv]
        out, err = memory_file(), memory_file()
        # The agent is exempt from the OOM killer, which its children must not inherit.
        write_text("/proc/self/oom_score_adj", "0")
        try:
            with memory_file(stdin) as source:
                child = subprocess.Popen(argv, stdin=source, stdout=out, stderr=err, cwd=cwd,
                                         env=ENVIRONMENT | env, start_new_session=True)
        finally:
            write_text("/proc/self/oom_score_adj", "-1000")
        self.children[child.pid] = (child, out, err)
        return {"pid": child.pid}, b""

    def wait(self, _, pid, timeout):
        child, out, err = self.children[pid]
        if child.poll() is None:
            pidfd = os.pidfd_open(pid)
            select.select([pidfd], [], [], timeout)
            os.close(pidfd)
        status = child.poll()
        stdout = contents(out)
        return {"status": status, "stdout_bytes": len(stdout)}, stdout + contents(err)

    def signal(self, _, pid, number, group):
        if self.children[pid][0].poll() is None:
            (os.killpg if group else os.kill)(pid, number)
        return {}, b""

    def put(self, data, path, mode):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(data)
        if mode is not None:
            os.chmod(path, mode)
        return {}, b""

    def get(self, _, path):
        with open(path, "rb") as file:
            return {}, file.read()

    def glob(self, _, pattern):
        return {"paths": sorted(glob.glob(pattern, recursive=True))}, b""

    def kill_all(self, _):
        """Ends every process that a test started, even those that left their session."""
        # On cgroup v1, systemd has a hierarchy of its own.
        root = next(filter(os.path.isdir, ["/sys/fs/cgroup/systemd", "/sys/fs/cgroup"]))
        with open(f"{root}/system.slice/test-agent.service/cgroup.procs") as file:
            strays = {int(line) for line in file} - {os.getpid()}
        for target in [-pid for pid in self.children] + list(strays):
            try:
                os.kill(target, signal.SIGKILL)
            except ProcessLookupError:
                pass
        for child, out, err in self.children.values():
            child.wait(30)
            out.close()
            err.close()
        self.children.clear()
        return {}, b""


def serve(port):
    agent = Agent()
    while True:
        try:
            request, payload = receive(lambda size: os.read(port, size))
        except EOFError:  # No host is connected, as while the machine's state is saved.
            time.sleep(0.05)
            continue
        try:
            reply = encode(*getattr(agent, request.pop("method"))(payload, **request))
        except Exception as error:
            reply = encode({"error": str(error), "errno": getattr(error, "errno", None)})
        rest = memoryview(reply)
        while rest:
            rest = rest[os.write(port, rest):]


if __name__ == "__main__":
    write_text("/proc/self/oom_score_adj", "-1000")
    descriptor = os.open(glob.glob("/dev/vport*")[0], os.O_RDWR)
    os.write(descriptor, encode({"ready": True}))
    serve(descriptor)
