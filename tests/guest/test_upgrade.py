"""An upgrade from a running release 0.1.0 loses nothing."""

import os
import shutil
import signal

import pytest

from guest.harness.image import CACHE, cached
from guest.harness.install import BUILD_TIMEOUT_S, guest_build, pack
from lib.markers import FOREVER, assert_unbroken, numbers_in, session
from lib.paths import SOURCE
from lib.process import run
from lib.sick_spool import SPOOL

RELEASE = "6ce3c2f"


@pytest.fixture(scope="module")
def old_archive():
    def build(folder):
        clone = folder / "clone"
        run("git", "clone", "--no-checkout", SOURCE, clone)
        run("git", "checkout", RELEASE, cwd=clone)
        run("meson", "setup", "--prefix=/usr", "--buildtype=plain", "-Dtests=false", "build",
            cwd=clone, timeout=BUILD_TIMEOUT_S)
        run("ninja", "-C", clone / "build", f"-j{os.cpu_count()}", timeout=BUILD_TIMEOUT_S)
        (folder / "installed.tar").write_bytes(pack(clone / "build"))
        shutil.rmtree(clone)

    return (cached(CACHE / f"release-{RELEASE}", build) / "installed.tar").read_bytes()


@pytest.mark.slow
@pytest.mark.guest(kernels=["6.12"], installed=False)
def test_sessions_and_a_pending_trace_outlive_an_upgrade(old_archive, guest, tracectl):
    def install(archive, verb):
        guest.unpack(archive)
        guest.run(f"systemd-sysusers && systemctl daemon-reload && systemctl {verb} tracedd")

    def numbers(pattern):
        return [n for path in sorted(guest.glob(pattern))
                for n in numbers_in(tracectl, guest.fetch(path))]

    new_archive = guest_build(guest.system).archive
    guest.put("/etc/tracedd/sessions.d/ring.conf", "[Session]\nPreset=sched\nBefore=1h\nAfter=1h\n")
    install(old_archive, "start")
    assert "0.1.0" in guest.journal()
    guest.tracectl("start", "files", "--preset", "none", "--rotate-time", "1s")
    writer = guest.spawn([guest.workload("markers"), 5000, FOREVER,
                          *(session(guest.tracectl, name)["marker_path"]
                            for name in ("ring", "files"))])
    guest.run(["./markers", 0, 100, session(guest.tracectl, "flight")["marker_path"]])
    guest.tracectl("trigger", "ring", "--reason", "asked of the old daemon")
    guest.wait_for(lambda: len(guest.glob(f"{SPOOL}/files/*.pftrace")) >= 2, "two rotations")

    install(new_archive, "restart")
    n_files = len(guest.glob(f"{SPOOL}/files/*.pftrace"))
    guest.wait_for(lambda: len(guest.glob(f"{SPOOL}/files/*.pftrace")) >= n_files + 2, "two more")
    writer.send_signal(signal.SIGTERM)
    count = int(writer.wait().stdout)
    # The shipped session has changed, so its history has gone to the spool.
    assert "stalls_unexplained" in session(guest.tracectl, "flight")["counters"]
    guest.wait_for(lambda: guest.glob(f"{SPOOL}/flight/*-stop.pftrace"), "the old flight's history")
    guest.systemctl("stop", "tracedd")

    assert_unbroken(numbers(f"{SPOOL}/flight/*-stop.pftrace"), 0, 100)
    for pattern in "files/*", "ring/*-trigger", "ring/*-shutdown":
        assert_unbroken(numbers(f"{SPOOL}/{pattern}.pftrace"), 0, count)
    [pending] = guest.glob(f"{SPOOL}/ring/*-trigger.pftrace")
    assert "asked of the old daemon" in tracectl("info", guest.fetch(pending)).stdout
    assert guest.instances() == [] and "damaged" not in guest.journal()
