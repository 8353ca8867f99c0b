"""Plays stagings in a guest under the shipped configuration, and keeps what tracedd recorded."""

import contextlib
import datetime
import functools
import json
import shutil
import statistics
import time
import zlib
from pathlib import Path

from guest.harness.guest import Guest
from guest.harness.machine import Hardware, MachineError
from lib.paths import BUILD
from lib.process import run
from lib.workloads import DEFAULT_FLAGS

from . import stall_log
from .stage import PROGRAMS, NotStaged, Stage

SERVERS = ("bindfs", "default-jre-headless", "haproxy", "nfs-kernel-server", "nftables",
           "nginx-light", "postgresql", "redis-server")
ATTEMPTS = 3
# What else goes on in the machine, as roles of service.c. Each staging gets one, by its name.
NOISES = {
    "none": (),
    "chatter": ("serve collector metrics.sock", "chore exporter 30: ask metrics.sock"),
    "forks": ("chore cron 700: run_sleep 300",),
    "commits": ("chore auditd 200: append /var/tmp/audit 512; commit",),
    "computing": ("chore encoder 90: compute 20",),
    "sleepers": ("idle pool 200",),
    "locks": ("chore cache-a 60: lock_table; pause_for 50; unlock_table",
              "chore cache-b 70: lock_table; pause_for 30; unlock_table"),
}


@functools.cache
def programs():
    """Compiles on the host, and returns the files for the guest."""
    source, out = Path(__file__).with_name("programs"), BUILD / "incidents"
    stamp = out / "built"
    if not stamp.exists() or any(file.stat().st_mtime > stamp.stat().st_mtime
                                 for file in source.iterdir()):
        out.mkdir(exist_ok=True)
        run("cc", *DEFAULT_FLAGS, "-o", out / "service", *source.glob("*.c"))
        run("go", "build", "-o", out / "gateway", source / "gateway.go", timeout=600)
        run("javac", "-XDstringConcat=inline", "-d", out, source / "Catalog.java")
        stamp.touch()
    return [out / "service", out / "gateway", out / "Catalog.class", source / "service.py"]


def rfc3339(seconds):
    moment = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def unit_name(name):
    return name and f"{name}.service"


class Recorder:
    """One boot of one kernel."""

    def __init__(self, kernel):
        files = programs()
        self.guest = Guest(Hardware(kernel, extra_packages=SERVERS), installed=True)
        self._equipment = {}
        self._played = 0
        for file in files:
            self.guest.put(f"{PROGRAMS}/{file.name}", file)
        self.guest.start_daemon()

    def _snapshot(self, began, path):
        self.guest.tracectl("snapshot", "--from", rfc3339(began), "-o", "/run/incident.pftrace")
        path.write_bytes(self.guest.get("/run/incident.pftrace"))

    def play(self, staging, folder):
        """Writes the two traces into the folder, and returns what the victim measured."""
        self._played += 1
        stage = Stage(self.guest, f"/run/incidents/{self._played}", staging.victim, self._equipment)
        noise = sorted(NOISES)[zlib.crc32(staging.name.encode()) % len(NOISES)]
        began = time.time()
        try:
            if NOISES[noise]:
                stage.c("background", *NOISES[noise])
            at = staging.run(stage)
            facts = {"noise": noise, "logged": True}
            if staging.mechanism:
                start, end = stage.await_stall()
                at = (start + end) / 2
                usual = statistics.median(b - a for a, b in stage.requests())
                facts |= {"from": rfc3339(start), "to": rfc3339(end),
                          "stall_ns": round((end - start) * 1e9), "usual_ns": round(usual * 1e9)}
            else:
                stage.check_health(at)
            self._snapshot(began, folder / "at-once.pftrace")
            self.guest.systemctl("stop", staging.victim)
            time.sleep(0.2)
            self._snapshot(began, folder / "after-stop.pftrace")
            return facts | {"at": rfc3339(at), "proof": stage.proof}
        finally:
            stage.clear()


def truth_of(staging):
    return {"story": staging.story, "mechanism": staging.mechanism,
            "victim": unit_name(staging.victim), "culprit": unit_name(staging.culprit),
            "culprit_comm": staging.culprit_comm,
            "tolerated": [unit_name(name) for name in staging.tolerated]}


def record(kernel, stagings, root, attempts=ATTEMPTS):
    """Fills ROOT/KERNEL/STAGING. Those that fail are tried again after the others."""
    recorder = None
    try:
        for _ in range(attempts):
            failed = []
            for staging in stagings:
                recorder = recorder or Recorder(kernel)
                began = time.monotonic()
                partial = root / kernel / f".{staging.name}"
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir(parents=True)
                try:
                    facts = recorder.play(staging, partial)
                    outcome = (f"stalled for {facts['stall_ns'] / 1e9:.1f} s"
                               if staging.mechanism else "stayed healthy")
                except (NotStaged, AssertionError, OSError, MachineError) as error:
                    facts, outcome = {"not_staged": str(error).strip()}, f"not staged: {error}"
                    failed.append(staging)
                    if isinstance(error, MachineError):
                        recorder.guest.close()
                        recorder = None
                print(f"{kernel} {staging.name} ({time.monotonic() - began:.0f} s): "
                      f"{outcome.strip()}", flush=True)
                (partial / "truth.json").write_text(
                    json.dumps(truth_of(staging) | facts, indent=1) + "\n")
                with contextlib.suppress(FileNotFoundError):
                    shutil.rmtree(root / kernel / staging.name)
                partial.rename(root / kernel / staging.name)
            stagings = failed
        if recorder:
            stall_log.keep(recorder.guest, root / kernel)
    finally:
        if recorder:
            recorder.guest.close()
