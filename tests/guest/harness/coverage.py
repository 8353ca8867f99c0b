"""Brings the counts of a build with -Db_coverage=true back from a guest."""

import tempfile

from lib.paths import BUILD
from lib.process import run

FOLDER = "/var/coverage"
ENVIRONMENT = {
    "GCOV_PREFIX": FOLDER,
    "GCOV_PREFIX_STRIP": str(len(BUILD.parts) - 1),
    "GCOV_ERROR_FILE": "/dev/null",  # Only root can write the counts.
}


def prepare(guest):
    settings = "".join(f"Environment={name}={value}\n" for name, value in ENVIRONMENT.items())
    guest.put("/usr/lib/systemd/system/tracedd.service.d/coverage.conf",
              f"[Service]\nReadWritePaths={FOLDER}\n{settings}")
    guest.run(["mkdir", FOLDER], cwd="/")


def collect(guest):
    archive = guest.run(f"systemctl stop tracedd; tar -cC {FOLDER} .").stdout_bytes
    if b".gcda" in archive:
        with tempfile.TemporaryDirectory() as counts:
            run("tar", "-xC", counts, input=archive)
            run("gcov-tool", "merge", BUILD, counts, "-o", BUILD)
