"""Compiles the programs of tests/workloads/ on demand."""

import functools
import hashlib
import os

from .paths import BUILD, SOURCE
from .process import run

DEFAULT_FLAGS = ("-O1", "-g", "-fno-omit-frame-pointer", "-pthread", "-D_GNU_SOURCE", "-Wall")


@functools.cache
def compile_workload(name, *flags, compiler="cc"):
    """Returns the path of a program called `name`. `flags` follow, and override, the defaults."""
    variant = hashlib.sha256(repr((compiler, flags)).encode()).hexdigest()[:8]
    program = BUILD / "workloads" / variant / name
    program.parent.mkdir(parents=True, exist_ok=True)
    fresh = program.with_name(f"{name}.{os.getpid()}")  # Another run may be executing the old one.
    run(compiler, *DEFAULT_FLAGS, "-I", SOURCE, SOURCE / "tests/workloads" / f"{name}.c",
        "-o", fresh, *flags)
    return fresh.replace(program)
