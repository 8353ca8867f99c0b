"""The two ways to install: the Debian package, and `meson install` from a fresh clone."""

import os
import re
import shutil

import pytest

from guest.harness.image import cached, digest
from guest.harness.install import BUILD_TIMEOUT_S, pack
from lib import trace_processor
from lib.paths import BUILD, SOURCE
from lib.process import run

JOURNALD_EXPOSURE = 4.3
PREFIX = "/opt/tracedd"


def built_once(name, build):
    """Runs share a build, for as long as the sources do not change."""
    state = [run("git", *words, cwd=SOURCE).stdout_bytes
             for words in (["rev-parse", "HEAD"], ["diff", "HEAD"])]
    return cached(BUILD / "packages" / f"{name}-{digest(state)}", build)


@pytest.fixture(scope="module")
def debs():
    """The package, and the same again under a later version. The other tests run optimized code."""
    def build(folder):
        options = f"noautodbgsym noopt parallel={os.cpu_count()}"
        run(SOURCE / "dev", "deb", timeout=BUILD_TIMEOUT_S,
            env=os.environ | {"DEB_BUILD_OPTIONS": options})
        [deb] = SOURCE.glob("build-deb/tracedd_*.deb")
        shutil.copy(deb, folder / "first.deb")
        run("dpkg-deb", "--raw-extract", deb, folder / "tree")
        control = folder / "tree/DEBIAN/control"
        control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+1", control.read_text()))
        run("dpkg-deb", "--root-owner-group", "-Znone", "-b", folder / "tree", folder / "next.deb")

    folder = built_once("deb", build)
    return folder / "first.deb", folder / "next.deb"


@pytest.fixture(scope="module")
def clone_archive():
    """What a fresh clone installs under PREFIX. The clone is gone by the time it is used."""
    def build(folder):
        clone = folder / "clone"
        run("git", "clone", SOURCE, clone)
        run("meson", "setup", f"--prefix={PREFIX}", "--buildtype=plain", "-Dtests=false", "build",
            cwd=clone)
        run("ninja", "-C", clone / "build", f"-j{os.cpu_count()}", timeout=BUILD_TIMEOUT_S)
        (folder / "installed.tar").write_bytes(pack(clone / "build"))
        shutil.rmtree(clone)

    return (built_once("clone", build) / "installed.tar").read_bytes()


def run_program_called(guest, name):
    guest.run(f"cp /bin/sleep {name} && ./{name} 0.1")


def names_in(guest, tracectl, trace):
    """The threads that a trace in the guest shows being switched out."""
    copy = guest.fetch(trace)
    trace_processor.assert_clean(copy)
    events = tracectl.events(copy, "-e", "sched/sched_switch")
    return {event["fields"]["prev_comm"] for event in events}


def unit_state(guest, question, unit="tracedd"):
    return guest.systemctl(question, unit, check=False).stdout.strip()


@pytest.mark.guest(kernels=["6.12"], installed=False)
def test_deb_installs_records_upgrades_and_purges(debs, guest, tracectl):
    guest.run(["dpkg", "-i", guest.put("first.deb", debs[0])])
    assert unit_state(guest, "is-enabled") == "enabled"
    assert unit_state(guest, "is-active") == "inactive"
    assert guest.glob("/etc/systemd/system/*.wants/tracedd*") == [
        "/etc/systemd/system/multi-user.target.wants/tracedd.service"]
    assert guest.run("stat -c '%U:%G %a' /var/lib/tracedd").stdout == "root:tracedd 750\n"
    guest.run(["id", "tracedd-unwind"])

    guest.systemctl("start", "tracedd")
    old_pid = guest.daemon_pid()
    run_program_called(guest, "before")
    edited = guest.read("/etc/tracedd/tracedd.conf") + "# The administrator's\n"
    guest.put("/etc/tracedd/tracedd.conf", edited)

    guest.run(["dpkg", "-i", guest.put("next.deb", debs[1])])
    assert guest.daemon_pid() not in (0, old_pid)
    assert guest.read("/etc/tracedd/tracedd.conf") == edited
    run_program_called(guest, "after")
    guest.tracectl("snapshot", "-o", "both.pftrace")
    assert {"before", "after"} <= names_in(guest, tracectl, "both.pftrace")

    # Off stays off.
    guest.systemctl("stop", "tracedd")
    guest.run(["dpkg", "-i", "next.deb"])
    assert unit_state(guest, "is-active") == "inactive"

    guest.systemctl("start", "tracedd")
    guest.put("/var/lib/tracedd/flight/saved.pftrace", guest.get("both.pftrace"))
    guest.run(["dpkg", "--purge", "tracedd"])
    assert guest.run(["pgrep", "tracedd"], check=False).stdout == ""
    assert guest.instances() == []
    assert guest.run("find /etc /run /var/lib /usr/bin /usr/lib/{systemd,sysusers.d,tmpfiles.d} "
                     "/usr/{include,libexec,share} -name '*trace[dc][dt]*'").stdout == ""


@pytest.mark.guest(kernels=["6.12"], installed=False)
def test_fresh_clone_records_under_another_prefix(clone_archive, guest, tracectl):
    guest.unpack(clone_archive)
    program = f"{PREFIX}/bin/tracectl"

    guest.run([program, "record", "-o", "private.pftrace", "--", "sleep", "0.1"])
    assert "sleep" in names_in(guest, tracectl, "private.pftrace")

    guest.run(["systemd-sysusers", f"{PREFIX}/lib/sysusers.d/tracedd.conf"])
    guest.systemctl("enable", "--now", f"{PREFIX}/lib/systemd/system/tracedd.service")
    run_program_called(guest, "served")
    guest.run([program, "snapshot", "-o", "served.pftrace"])
    assert "served" in names_in(guest, tracectl, "served.pftrace")


def test_unit_is_valid_and_better_confined_than_journald(guest):
    verdict = guest.run(["systemd-analyze", "verify", "--man=no", "tracedd.service"])
    assert verdict.stderr == ""
    report = guest.run(["systemd-analyze", "security", "tracedd.service"]).stdout
    exposure = float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1])
    assert exposure < JOURNALD_EXPOSURE


def test_bad_configuration_is_no_restart_loop(guest):
    guest.put("/etc/tracedd/tracedd.conf", "[Daemon]\nNoSuchKey=1\n")
    assert guest.systemctl("start", "tracedd", check=False).returncode != 0
    shown = guest.systemctl("show", "-p", "ActiveState,ExecMainStatus,NRestarts", "tracedd").stdout
    assert set(shown.split()) == {"ActiveState=failed", "ExecMainStatus=78", "NRestarts=0"}
    assert "tracedd.conf:2" in guest.journal()
