"""The disk image and the initramfs, and the cache that keeps them between runs and checkouts."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tracedd"
KERNELS = ("6.1", "6.12")


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@contextlib.contextmanager
def locked(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def cached(folder, fill):
    """Returns `folder`, after `fill` has made its contents if no earlier run has."""
    with locked(folder.with_name(folder.name + ".lock")):
        if not folder.exists():
            partial = folder.with_name(folder.name + ".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def disk_image():
    """The folder that build-image made for the current list of packages."""
    lines = (HERE / "packages.txt").read_text().splitlines()
    packages = sorted(line for line in lines if line and not line.startswith("#"))
    script = HERE / "build-image"

    def build(folder):
        sudo = ["sudo", "--preserve-env=TRACEDD_MIRROR"] if os.geteuid() else []
        owner = f"{os.getuid()}:{os.getgid()}"
        done = subprocess.run([*sudo, script, folder, owner, *packages], text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode:
            raise RuntimeError(f"building the guest image failed:\n{done.stdout[-4000:]}")

    return cached(CACHE / f"image-{digest(packages, script.read_bytes())}", build)


def initramfs(image, kernel):
    """An uncompressed cpio archive in the "newc" format."""
    files = [HERE / "init", HERE / "agent.py", image / "busybox"]
    files += sorted((image / kernel).glob("*.ko"))
    entries = [(path.name, path.read_bytes()) for path in files] + [("TRAILER!!!", b"")]
    archive = bytearray()
    for inode, (name, data) in enumerate(entries, 1):
        fields = (inode, 0o100755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
        for part in header.encode(), data:
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)
