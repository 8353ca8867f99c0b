"""The build, as `meson install` lays it out, packed for a guest."""

import functools
import json
import tempfile

from lib.paths import BUILD, SOURCE
from lib.process import run

from .image import locked

BUILD_TIMEOUT_S = 1800


def introspect(build, what):
    return json.loads((build / "meson-info" / f"intro-{what}.json").read_text())


def build_option(build, name):
    """None if the folder is not configured."""
    options = introspect(build, "buildoptions") if (build / "build.ninja").exists() else []
    return next((option["value"] for option in options if option["name"] == name), None)


def suits_a_guest(build):
    return (build_option(build, "prefix") in ("/usr", "/usr/local")
            and build_option(build, "b_sanitize") == "none")


def pack(build):
    with tempfile.TemporaryDirectory() as root:
        run("meson", "install", "-C", build, "--no-rebuild", "--quiet", "--destdir", root)
        return run("tar", "-c", "--owner=0", "--group=0", "-C", root, ".").stdout_bytes


def guest_build():
    """The tested build, or a twin if a guest cannot use that."""
    return BUILD if suits_a_guest(BUILD) else SOURCE / "build-release"


def built_for_guest(target):
    """Builds a program that is not installed, and returns its path."""
    build = guest_build()
    with locked(build / "guest.lock"):
        run("ninja", "-C", build, "-j2", target, timeout=BUILD_TIMEOUT_S)
    return build / target


@functools.cache
def installed_archive():
    build = guest_build()
    with locked(build / "guest.lock"):
        if not suits_a_guest(build):
            run("meson", "setup", "--prefix=/usr", "-Dtests=false", build, SOURCE)
        run("ninja", "-C", build, "build.ninja")
        targets = [name.removeprefix(f"{build}/") for target in introspect(build, "targets")
                   if target["installed"] for name in target["filename"]]
        run("ninja", "-C", build, "-j2", "build.ninja", *targets, timeout=BUILD_TIMEOUT_S)
        return pack(build)
