"""The programs need no library that is newer than meson.build asks for and the README says."""

import re

import pytest

from lib.paths import BUILD, SOURCE, TRACECTL, TRACEDD
from lib.process import run

# The prefix of a library's symbol versions.
PREFIXES = {"glibc": "GLIBC", "libbpf": "LIBBPF", "libdw": "ELFUTILS", "libsystemd": "LIBSYSTEMD",
            "liburing": "LIBURING"}


def numbers(version):
    return [int(part) for part in f"{version}.0.0".split(".")[:3]]


@pytest.mark.parametrize("library", PREFIXES)
def test_the_stated_minimum_has_every_symbol_in_use(library):
    minimum = re.search(rf"'{library}': '([\d.]+)'", (SOURCE / "meson.build").read_text())[1]
    assert f"{library} {minimum}" in " ".join((SOURCE / "README.md").read_text().split())

    symbols = run("nm", "-D", "--undefined-only", TRACEDD, TRACECTL,
                  BUILD / "daemon/unwind/helper/tracedd-unwind").stdout
    # libelf shares libdw's prefix, with numbers from 1.0 on.
    start = r"0\." if library == "libdw" else r"\d"
    used = re.findall(rf"(\w+)@{PREFIXES[library]}_({start}[\d.]*)", symbols)
    assert used and not [symbol for symbol in used if numbers(symbol[1]) > numbers(minimum)]
