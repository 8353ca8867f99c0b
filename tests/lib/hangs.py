"""Makes a guest sick. Each function is a context manager: within it the thing hangs, and
afterwards it is well again. HANGS has those that need nothing but the guest."""

import contextlib
import itertools
import struct

from .protocol import protoc

SOCKET = "/run/tracedd/tracedd.sock"
_serial = itertools.count()


@contextlib.contextmanager
def _hang(guest, *arguments, **options):
    """Runs tests/workloads/hang.c, which returns its Process."""
    program = guest.glob("hang") or [guest.workload("hang")]
    process = guest.spawn([*program, *arguments], **options)

    def is_hung():
        output = process.output()
        assert output.returncode is None and not output.stderr, output.describe("did not hang")
        return "hung" in output.stdout

    try:
        guest.wait_for(is_hung, f"{arguments[0]} to hang", timeout=300)
        yield process
    finally:
        process.kill()
        process.wait(check=False)


@contextlib.contextmanager
def _hang_on_mount(guest, *arguments, folder=None, **options):
    folder = folder or f"/scratch/hung-{next(_serial)}"
    guest.run(["sh", "-c", f"mkdir -p {folder}; [ -d /sys/module/fuse ] || modprobe fuse"])
    try:
        with _hang(guest, *arguments, folder, **options) as process:
            yield process
    finally:
        guest.run(["umount", "--lazy", "--no-canonicalize", folder], check=False)


@contextlib.contextmanager
def _stopped(guest, unit):
    guest.systemctl("kill", "--signal=STOP", unit)
    try:
        yield
    finally:
        guest.systemctl("kill", "--signal=CONT", unit)


def _request(text):
    body = protoc("encode", "Request", f"version: 1 {text}")
    return struct.pack("<I", len(body)) + body


@contextlib.contextmanager
def stopped_journald(guest):
    """Its queue is full, too. guest.journal() hangs meanwhile."""
    with _stopped(guest, "systemd-journald.service"), _hang(guest, "journal"):
        yield


def stopped_bus(guest):
    """The system bus takes connections, and answers none."""
    return _stopped(guest, "dbus.service")


@contextlib.contextmanager
def hung_user_database(guest):
    """Every lookup of a user waits, as for a directory server that is down. So do `user=` of the
    harness, and bash: give commands as lists."""
    fifo = f"/scratch/passwd-{next(_serial)}"
    guest.run(["sh", "-c", f"mkfifo {fifo} && mount --bind {fifo} /etc/passwd"])
    try:
        yield
    finally:
        # A writer that comes and goes lets those who wait go on.
        guest.run(["sh", "-c", f"umount --lazy /etc/passwd; exec 3<>{fifo}"])


def hung_mount(guest, folder):
    """Every path below that folder waits."""
    return _hang_on_mount(guest, "mount", folder=folder)


def binary_on_hung_mount(guest):
    """A process named hung-binary spins now and then, in a program whose file cannot be opened."""
    return _hang_on_mount(guest, "binary")


def stuck_mmap_lock(guest):
    """A process named hung-mmap spins now and then. Reading its cmdline or maps waits, and so does
    `ps`."""
    return _hang_on_mount(guest, "mmap-lock")


def many_threads(guest, n_threads=10000):
    """A process with that many idle threads named crowd. 10,000 take about 400 MB."""
    return _hang(guest, "threads", n_threads)


def lingering_descriptor(guest, socket=SOCKET):
    """The daemon has been sent a socket that it has no use for, and whose close() waits."""
    return _hang(guest, "lingering-socket", socket, input=_request("status {}"))


def snapshot_to_hung_mount(guest, session="flight", socket=SOCKET):
    """The daemon has been asked for a snapshot into a file on which every call waits. Not even
    SIGKILL ends its close()."""
    return _hang_on_mount(guest, "file", socket, input=_request(f'snapshot {{name: "{session}"}}'))


# In an order in which they can be combined.
HANGS = (binary_on_hung_mount, stuck_mmap_lock, lingering_descriptor, snapshot_to_hung_mount,
         stopped_journald, stopped_bus, hung_user_database)
