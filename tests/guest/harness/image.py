"""Disks, kernels and the initramfs, and the cache that keeps them between runs and checkouts."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from .matrix import KERNELS

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tracedd"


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


def run_script(*command):
    done = subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        raise RuntimeError(f"preparing a guest failed:\n{done.stdout[-4000:]}")


def debian(kind, system, packages):
    """The folder that build-image made of these packages."""
    script = HERE / "build-image"
    arguments = [kind, system.suite, system.architecture, *sorted(set(packages))]
    sudo = ["sudo", "--preserve-env=TRACEDD_MIRROR"] if os.geteuid() else []
    owner = f"{os.getuid()}:{os.getgid()}"
    name = f"{kind}-{system.suite}-{system.architecture}-{digest(arguments, script.read_bytes())}"
    return cached(CACHE / name, lambda folder: run_script(*sudo, script, folder, owner, *arguments))


def disk_image(system, extra_packages=()):
    """The folder with a guest's root.img."""
    lines = (HERE / "packages.txt").read_text().splitlines()
    packages = [line for line in lines if line and not line.startswith("#")]
    return debian("disk", system, [*packages, *extra_packages])


def kernel_files(name):
    """The folder that fetch-kernel made for a row of KERNELS."""
    script = HERE / "fetch-kernel"
    kernel = KERNELS[name]
    arguments = [kernel.suite, kernel.system.architecture, kernel.series, kernel.flavour]
    return cached(CACHE / f"kernel-{name}-{digest(arguments, script.read_bytes())}",
                  lambda folder: run_script(script, folder, *arguments))


def initramfs(disk, kernel):
    """An uncompressed cpio archive in the "newc" format."""
    files = [HERE / "init", HERE / "agent.py", disk / "busybox", *sorted(kernel.glob("*.ko"))]
    entries = [(path.name, path.read_bytes()) for path in files] + [("TRAILER!!!", b"")]
    archive = bytearray()
    for inode, (name, data) in enumerate(entries, 1):
        fields = (inode, 0o100755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
        for part in header.encode(), data:
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)
