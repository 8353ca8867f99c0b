"""One QEMU process and the channel to its agent.

Each kind of machine boots once. Its memory and disk are then saved in the cache, and every
Machine resumes from a private copy of that state.
"""

import dataclasses
import fcntl
import functools
import json
import os
import select
import shlex
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from . import agent, image
from .matrix import KERNELS

MAX_RUNNING = 2 * os.cpu_count()  # for all test runs of this user together
BOOT_TIMEOUT_S = 600
REPLY_TIMEOUT_S = 120
# At level 5 the console shows the stacks that follow a lock-up.
KERNEL_ARGS = "quiet loglevel=5 panic=-1 mitigations=off"
# Emulating wide vectors, five-level paging, pointer authentication and speculation mitigations
# only costs time.
BOARDS = {
    "amd64": (["qemu-system-x86_64", "-cpu",
               "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+rdrand,+rdtscp"],
              "console=ttyS0 tsc=reliable no_timer_check"),
    "arm64": (["qemu-system-aarch64", "-machine", "virt,gic-version=3", "-cpu", "cortex-a72"],
              "console=ttyAMA0"),
}
# Fills the page cache before the state is saved, and checks that the clock is the fast one.
WARM_UP = """
systemctl is-system-running --wait || { systemctl --failed; exit 1; }
grep -qxE 'tsc|arch_sys_counter' /sys/devices/system/clocksource/clocksource0/current_clocksource
journalctl -n 1; tar --version; setpriv --version; systemd-sysusers --version; sync
"""


class MachineError(RuntimeError):
    pass


@dataclasses.dataclass(frozen=True, order=True)
class Hardware:
    kernel: str
    cpus: int = 2
    memory_mb: int = 2048
    kernel_args: str = ""
    parallel: bool = True
    extra_packages: tuple = ()

    @property
    def system(self):
        return KERNELS[self.kernel].system


@functools.cache
def hold_slot():
    """Waits until fewer than MAX_RUNNING processes run guests. The slot is ours until we exit."""
    while True:
        for slot in range(MAX_RUNNING):
            file = open(image.CACHE / f"slot-{slot}.lock", "w")
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return file
            except BlockingIOError:
                file.close()
        time.sleep(0.2)


def qemu_command(hardware):
    board, board_args = BOARDS[hardware.system.architecture]
    kernel = image.kernel_files(hardware.kernel)
    return [
        *board, "-nodefaults", "-display", "none", "-no-reboot", "-nic", "none",
        "-accel", f"tcg,thread={'multi' if hardware.parallel else 'single'}",
        "-smp", str(hardware.cpus), "-m", str(hardware.memory_mb),
        "-kernel", f"{kernel}/vmlinuz",
        "-append", f"{KERNEL_ARGS} {board_args} {hardware.kernel_args}",
        "-drive", f"id=modules,if=none,format=raw,readonly=on,file={kernel}/modules.img",
        "-device", "virtio-blk-pci,drive=root", "-device", "virtio-blk-pci,drive=modules",
        "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent",
    ]


class Machine:
    def __init__(self, hardware, state, has_own_disk=False, extra_options=()):
        self._folder = tempfile.TemporaryDirectory(prefix="tracedd-guest-")
        self._console = Path(self._folder.name) / "console"
        self._lock = threading.Lock()
        self._silent = False
        self._hardware, self._state, self._disk = hardware, state, state / "disk"
        if has_own_disk:
            self._disk = Path(self._folder.name) / "disk"
            subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", "-F", "qcow2",
                            "-b", state / "disk", self._disk], check=True)
        self._start(extra_options)

    def _start(self, extra_options=()):
        self._agent, agent_end = socket.socketpair()
        self._monitor, monitor_end = socket.socketpair()
        command = [
            # QEMU dies with the test run, however that ends.
            "setpriv", "--pdeathsig", "KILL", *qemu_command(self._hardware),
            "-initrd", self._state / "initramfs",
            "-drive", f"id=root,if=none,format=qcow2,file={self._disk},cache=unsafe",
            "-chardev", f"socket,id=agent,fd={agent_end.fileno()}",
            "-chardev", f"socket,id=monitor,fd={monitor_end.fileno()}",
            "-mon", "monitor,mode=control", "-serial", "stdio", *extra_options,
        ]
        with agent_end, monitor_end, open(self._console, "wb") as console:
            self._qemu = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=console, stderr=console,
                pass_fds=[agent_end.fileno(), monitor_end.fileno()])

    @classmethod
    def resume(cls, hardware):
        state = saved_state(hardware)
        machine = cls(hardware, state, True,
                      ["-incoming", f"exec:cat {shlex.quote(str(state))}/memory"])
        try:
            # The first answer may take seconds, by which the time that it set is stale.
            for _ in range(2):
                machine.call("set_clock", now_ns=time.time_ns())
        except BaseException:
            machine.close()
            raise
        return machine

    def _stop(self):
        self._qemu.kill()
        self._qemu.wait()
        for resource in self._agent, self._monitor:
            resource.close()

    def close(self):
        self._stop()
        self._folder.cleanup()

    def boot_again(self, is_shutting_down):
        """Boots from the same disk, once the guest has shut down, or else after killing QEMU."""
        if is_shutting_down:
            self._qemu.wait(BOOT_TIMEOUT_S)
        self._stop()
        self._start()
        self.exchange(b"", BOOT_TIMEOUT_S)
        self.call("set_clock", now_ns=time.time_ns())

    def console(self):
        return self._console.read_text(errors="replace")

    def froze(self):
        """Whether the machine as a whole has stopped answering, or its kernel saw a CPU stuck."""
        return self._silent or "soft lockup" in self.console()

    def _await_reply(self, timeout_s):
        deadline = time.monotonic() + timeout_s
        while not select.select([self._agent], [], [], 1)[0]:
            if "int3: " in self.console():
                raise TimeoutError("its kernel met a stale breakpoint")
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")

    def exchange(self, request, timeout_s):
        with self._lock:
            try:
                self._agent.settimeout(timeout_s)
                self._agent.sendall(request)
                self._await_reply(timeout_s)
                return agent.receive(self._agent.recv)
            except (OSError, EOFError) as error:
                self._silent = True
                self._qemu.kill()  # A late reply would be taken for the next one.
                raise MachineError(f"the guest does not answer ({error}); its console:\n"
                                   f"{self.console()[-4000:]}") from None

    def call(self, method, payload=b"", **arguments):
        """Calls a method of agent.Agent. A failed system call is raised here as OSError."""
        request = agent.encode({"method": method, **arguments}, payload)
        reply, data = self.exchange(request, REPLY_TIMEOUT_S + arguments.get("timeout", 0))
        if reply.get("errno"):
            raise OSError(reply["errno"], f"in the guest: {reply['error']}")
        if "error" in reply:
            raise MachineError(f"the agent's {method} failed: {reply['error']}")
        return reply, data

    def save(self, path):
        replies = (json.loads(line) for line in self._monitor.makefile())

        def execute(command, **arguments):
            self._monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
            reply = next(reply for reply in replies if reply.keys() & {"return", "error"})
            if "error" in reply:
                raise MachineError(f"QEMU's {command} failed: {reply['error']}")
            return reply["return"]

        execute("qmp_capabilities")
        execute("migrate-set-parameters", **{"max-bandwidth": 1 << 40})
        execute("migrate", uri=f"exec:cat >{shlex.quote(str(path))}")
        while (status := execute("query-migrate")["status"]) != "completed":
            if status == "failed":
                raise MachineError(f"saving the guest failed:\n{self.console()[-4000:]}")
            time.sleep(0.1)
        execute("quit")
        self._qemu.wait(REPLY_TIMEOUT_S)


def saved_state(hardware):
    """The folder with the memory and the disk of a machine that has just booted."""
    disk = image.disk_image(hardware.system, hardware.extra_packages)
    command = qemu_command(hardware)
    hold_slot()  # before the state's lock, which other holders of slots may be waiting for
    initramfs = image.initramfs(disk, image.kernel_files(hardware.kernel))
    qemu = subprocess.check_output([command[0], "--version"])

    def boot(folder):
        (folder / "initramfs").write_bytes(initramfs)
        subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw",
                        "-b", "../root.img", folder / "disk"], check=True)
        machine = Machine(hardware, folder)
        try:
            machine.exchange(b"", BOOT_TIMEOUT_S)
            child, _ = machine.call("spawn", argv=["sh", "-exc", WARM_UP], env={}, cwd="/",
                                    user=None)
            reply, output = machine.call("wait", pid=child["pid"], timeout=BOOT_TIMEOUT_S)
            if reply["status"] != 0:
                raise MachineError(f"the guest booted badly:\n{output.decode()}{machine.console()}")
            machine.call("kill_all")
            machine.save(folder / "memory")
        finally:
            machine.close()

    key = image.digest(command, initramfs, WARM_UP, qemu)
    return image.cached(disk / f"state-{hardware.kernel}-{key}", boot)
