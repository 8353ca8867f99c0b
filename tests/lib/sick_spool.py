"""Gives a guest's spool a disk of its own, and makes that sick. Each is a context manager."""

import contextlib

SPOOL = "/var/lib/tracedd"
DEVICE = "spool"
IMAGE = "/run/spool.img"


@contextlib.contextmanager
def _between(guest, begin, end):
    guest.run(begin)
    try:
        yield
    finally:
        guest.run(end)


def own_disk(guest, megabytes=64):
    """Before the daemon starts. The others need it."""
    return _between(
        guest,
        f"set -e; truncate -s {megabytes}M {IMAGE}; loop=$(losetup -f --show {IMAGE}); "
        f"dmsetup create {DEVICE} --noudevsync --table \"0 {megabytes * 2048} linear $loop 0\"; "
        f"losetup -d $loop; dmsetup mknodes; mkfs.ext4 -q -m0 /dev/mapper/{DEVICE}; "
        f"mkdir -p {SPOOL}; mount /dev/mapper/{DEVICE} {SPOOL}",
        f"systemctl stop tracedd; umount -l {SPOOL}; rm {IMAGE}; "
        f"dmsetup remove --noudevsync --deferred {DEVICE}")


def full(guest):
    return _between(guest, f"cat /dev/zero >{SPOOL}/.filler; true", f"rm {SPOOL}/.filler")


def frozen(guest):
    """Writes wait, and not even SIGKILL ends them."""
    return _between(guest, f"fsfreeze -f {SPOOL}", f"fsfreeze -u {SPOOL}")


def dead(guest):
    """Reads wait too, but for those of its top folder, which systemd needs to start the daemon."""
    return _between(
        guest,
        f"sync -f {SPOOL}; for file in {SPOOL}/*/*.pftrace; do "
        "dd if=$file iflag=nocache count=0 status=none; done; "
        f"dmsetup suspend --nolockfs --noudevsync {DEVICE}",
        f"dmsetup resume --noudevsync {DEVICE}")


FAULTS = (full, frozen, dead)
