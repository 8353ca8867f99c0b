"""The build, as `meson install` lays it out, packed for a guest."""

import functools
import json
import os
import shutil
import tempfile

from lib.paths import BUILD, SOURCE
from lib.process import run

from .image import digest, locked
from .matrix import BOOKWORM
from .toolchain import toolchain

BUILD_TIMEOUT_S = 1800


def introspect(build, what):
    return json.loads((build / "meson-info" / f"intro-{what}.json").read_text())


def build_option(build, name):
    """None if the folder is not configured."""
    options = introspect(build, "buildoptions") if (build / "build.ninja").exists() else []
    return next((option["value"] for option in options if option["name"] == name), None)


def pack(build, prefix=()):
    with tempfile.TemporaryDirectory(dir=build) as root:
        run(*prefix, "meson", "install", "-C", build, "--no-rebuild", "--quiet", "--destdir", root)
        return run("tar", "-c", "--owner=0", "--group=0", "-C", root, ".").stdout_bytes


class GuestBuild:
    """The tested build, or for another system a twin of it that is quick to compile."""

    def __init__(self, system):
        self.folder = BUILD if system == BOOKWORM else BUILD.with_name(
            f"build-{system.suite}-{system.architecture}")
        self._tools = toolchain(system)
        self._prefix = self._tools.command(self.folder)
        self._lock = self.folder.with_name(f"{self.folder.name}.lock")
        with locked(self._lock):
            if system != BOOKWORM:
                self._configure_twin()
            self._ninja("build.ninja")

    def _configure_twin(self):
        options = ["--prefix=/usr", "--werror", "-Doptimization=0", "-Dtests=false",
                   *self._tools.meson_options()]
        stamp = self.folder / f"configured-{digest(self._prefix, options)}"
        if not stamp.exists():
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir()
            run(*self._prefix, "meson", "setup", *options, self.folder, SOURCE,
                timeout=BUILD_TIMEOUT_S)
            stamp.touch()

    def _ninja(self, *targets):
        run(*self._prefix, "ninja", "-C", self.folder, f"-j{os.cpu_count()}", *targets,
            timeout=BUILD_TIMEOUT_S)

    def option(self, name):
        return build_option(self.folder, name)

    def make(self, target):
        """Builds a file that is not installed, and returns its path."""
        with locked(self._lock):
            self._ninja(target)
        return self.folder / target

    @functools.cached_property
    def archive(self):
        assert self.option("prefix") in ("/usr", "/usr/local"), "a guest needs --prefix=/usr"
        targets = [name.removeprefix(f"{self.folder}/")
                   for target in introspect(self.folder, "targets")
                   if target["installed"] for name in target["filename"]]
        with locked(self._lock):
            self._ninja(*targets)
            return pack(self.folder, self._prefix)


guest_build = functools.cache(GuestBuild)
