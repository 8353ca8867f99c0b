"""Builds for the guests whose system is not the host's: in their own release, or cross-compiled.

Either way the libraries are those that debian/control asks for, which tests that list too.
"""

import os
import re
from pathlib import Path

from lib.paths import SOURCE

from .image import cached, debian, digest
from .matrix import BOOKWORM, BOOKWORM_ARM64

CCACHE = Path(os.environ.get("CCACHE_DIR") or Path.home() / ".cache/ccache")
CROSS_FILE = """\
[binaries]
c = ['ccache', 'aarch64-linux-gnu-gcc', '--sysroot={root}']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'

[properties]
sys_root = '{root}'
pkg_config_libdir = ['{root}/usr/lib/aarch64-linux-gnu/pkgconfig', '{root}/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""


def build_dependencies():
    field = re.search(r"(?m)^Build-Depends:((?:.*\n )*.*)", (SOURCE / "debian/control").read_text())
    names = [name for item in field[1].split(",") for name in re.findall(r"^\s*([\w.+-]+)", item)]
    return [name for name in names if name != "debhelper-compat"]


class Host:
    c_compiler = "cc"  # for the workloads, which any later release runs too

    def command(self, build):
        """The words that go before meson or ninja."""
        return []

    def meson_options(self):
        return []


class Contained(Host):
    """Another release's own compilers and libraries, with its files as the root folder."""

    def __init__(self, system):
        self._system = system

    def command(self, build):
        packages = [*build_dependencies(), "bpftool", "ccache", "gcc", "libc6-dev"]
        root = debian("tree", self._system, packages) / "root"
        CCACHE.mkdir(parents=True, exist_ok=True)
        return [
            "bwrap", "--die-with-parent", "--bind", root, "/", "--dev", "/dev", "--tmpfs", "/tmp",
            "--ro-bind", "/proc", "/proc", "--ro-bind", SOURCE, SOURCE, "--bind", build, build,
            "--bind", CCACHE, "/ccache", "--clearenv", "--setenv", "PATH", "/usr/bin:/usr/sbin",
            "--setenv", "CC", "ccache gcc", "--setenv", "CCACHE_DIR", "/ccache",
            "--setenv", "CCACHE_BASEDIR", SOURCE, "--setenv", "CCACHE_NOHASHDIR", "1",
        ]


class Cross(Host):
    c_compiler = "aarch64-linux-gnu-gcc"

    def meson_options(self):
        libraries = [name for name in build_dependencies() if name.endswith("-dev")]
        tree = debian("tree", BOOKWORM_ARM64, [*libraries, "libc6-dev"])
        text = CROSS_FILE.format(root=tree / "root")
        folder = cached(tree / digest(text), lambda new: (new / "cross.ini").write_text(text))
        return ["--cross-file", folder / "cross.ini"]


def toolchain(system):
    return {BOOKWORM: Host(), BOOKWORM_ARM64: Cross()}.get(system) or Contained(system)
