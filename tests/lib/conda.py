"""Programs that Debian lacks, from conda-forge, kept in the cache beside the guests' images."""

import shutil

from guest.harness.image import CACHE, digest, locked
from lib.process import run

INSTALL_TIMEOUT_S = 1800


def conda_program(package, program):
    """The path of `program`, after installing `package` (NAME or NAME=VERSION) if need be."""
    prefix = CACHE / f"conda-{package.partition('=')[0]}-{digest(package)}"
    installed = prefix / "installed"  # An environment knows its own path, so it cannot be renamed.
    with locked(prefix.with_name(f"{prefix.name}.lock")):
        if not installed.exists():
            if not shutil.which("micromamba"):
                raise RuntimeError(f"{program} comes from conda-forge's {package}, which needs "
                                   "micromamba: install it, and put it on PATH")
            shutil.rmtree(prefix, ignore_errors=True)
            run("micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
                "--override-channels", "--channel", "conda-forge", package,
                timeout=INSTALL_TIMEOUT_S)
            installed.touch()
    path = prefix / "bin" / program
    if not path.exists():
        raise RuntimeError(f"conda-forge's {package} has no program called {program}")
    return path
