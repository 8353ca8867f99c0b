"""Logs go through `tracectl upload` and MinIO to DuckDB and ClickHouse, which must agree."""

import contextlib
import datetime
import json
import re
import time

import pytest

from guest.harness.guest import Guest
from guest.harness.machine import Hardware
from lib.engines import ClickHouse, DuckDB, Store, query_text
from lib.paths import TRACECTL
from lib.process import run, wait_for
from lib.stall_rows import lines, row

S = 10**9
NOON = datetime.datetime.now(datetime.timezone.utc).replace(hour=12, minute=0, second=0,
                                                            microsecond=0)


class Fleet:
    def __init__(self, folder, store, clickhouse):
        self.folder, self.store, self.clickhouse = folder, store, clickhouse

    def append(self, host, kind, *rows):
        (self.folder / host / f"{kind}.d").mkdir(parents=True, exist_ok=True)
        with open(self.folder / host / f"{kind}.d/{kind}.jsonl", "ab") as log:
            log.write(lines(*(one | {"host": host} for one in rows)))

    def upload(self, host, work="sent", **options):
        return run(TRACECTL, "upload", "--state-dir", self.folder / host, "--work-dir",
                   self.folder / f"{host}.{work}", "traces:", env=self.store.environment, **options)

    def load(self, dates="*"):
        self.clickhouse.load(dates)
        self.store.rclone("copy", "traces:", self.folder / "copy")

    def ask(self, text):
        """The rows, once both engines have given the same. They pad times differently."""
        engines = DuckDB(self.folder / "copy"), self.clickhouse
        duckdb, clickhouse = (
            [{key: re.sub(r"(:\d\d)(\.0*|(\.\d*?)0*)$", r"\1\3", value)
              if key in ("start", "began") else value for key, value in one.items()}
             for one in engine.query(text)] for engine in engines)
        assert duckdb == clickhouse
        return duckdb

    def table(self, name, row_id=""):
        return [tuple(one.values()) for one in self.ask(query_text(name, row_id))]


@pytest.fixture
def fleet(tmp_path):
    store = Store(tmp_path / "store")
    with contextlib.ExitStack() as stack:
        stack.callback(store.stop)
        store.start()
        yield Fleet(tmp_path, store, stack.enter_context(ClickHouse(tmp_path / "tables", store)))


def ago(days, seconds=0):
    return NOON - datetime.timedelta(days=days, seconds=-seconds)


def usage(name, days, **changes):
    """A unit that was active for 1,000 s."""
    return {"version": 1, "id": f"{name}-{days}", "boot_id": "b", "kernel": "6.12",
            "start": row(0, ago(days))["start"], "duration_ns": 1000 * S, "unit": name,
            "container": None, "pod": None, "namespace": None, "running_ns": 50 * S,
            "waiting_ns": S, "asleep_ns": {"disk": 2 * S}} | changes


def test_each_query_gives_the_answer_that_was_planted(fleet):
    fleet.load()
    cart = {"unit": "cri-1.scope", "namespace": "shop", "pod": "cart-x1", "container": "cart"}
    hog = {"mechanism": "cpu", "culprit_unit": "cri-9.scope", "culprit_namespace": "batch",
           "culprit_pod": "etl-z", "culprit_container": "etl"}
    fleet.append("a", "stalls",
                 row(1, ago(8), duration_ns=99 * S, unit="old.service"),
                 row(2, ago(3), duration_ns=S, ongoing=True, trace="flight/early"),
                 row(3, ago(2), duration_ns=2 * S, count=5, total_ns=6 * S, **cart, **hog,
                     other_units="x.service y.service z.service"),
                 row(4, ago(2, 7), culprit_unit="mailer.service", mechanism="lock"))
    fleet.append("b", "stalls",
                 row(5, ago(3, 0.9), duration_ns=3 * S, not_saved="cooling down"),
                 row(6, ago(2, 1), duration_ns=S, **cart | {"pod": "cart-x2"}, **hog),
                 row(7, ago(2, 1.5), unit=None, comm='a "b"\\', culprit_unit=None,
                     culprit_comm=None, mechanism="unknown"))
    # A kernel makes db wait for the disk, an image makes cart wait for a lock, and since
    # yesterday web waits for a CPU. What was not measured must not thin out a rate.
    fleet.append("a", "usage",
                 usage("db.service", 20, kernel="6.1"),
                 usage("db.service", 15, asleep_ns={"disk": 30 * S}),
                 usage("db.service", 14, asleep_ns=None, waiting_ns=None),
                 usage("db.service", 40, kernel="5.10", asleep_ns={}),
                 usage("cart", 25, **cart, image="cart:9"),
                 usage("cart", 24, **cart, image="cart:10", asleep_ns={"lock": 9 * S}))
    fleet.append("b", "usage", usage("web.service", 5), usage("web.service", 0, waiting_ns=5 * S),
                 usage("calm.service", 9, kernel="6.1"), usage("calm.service", 8))
    for host in "ab":
        fleet.upload(host)
    fleet.load()

    # The stall goes on; and the first host forgets what it has sent.
    fleet.append("a", "stalls", row(2, ago(3), duration_ns=4 * S),
                 row(2, ago(3), duration_ns=4 * S, trace="flight/t"),
                 row(2, ago(3), duration_ns=2 * S, trace="flight/other"))
    fleet.append("a", "usage", usage("db.service", 15, id="late", asleep_ns={"disk": 10 * S}))
    fleet.upload("a", "anew")
    fleet.load("{" + ",".join(f"{ago(n):%F}" for n in range(30)) + "}")

    assert fleet.table("worst-services") == [
        ("mailer.service", 7.5, 3, 2, 4, "file-lock", "row-2"),
        ("shop/cart", 7, 6, 2, 2, "cpu", "row-3"), ('a "b"\\', 0.5, 1, 1, 0.5, "unknown", "row-7")]
    assert fleet.table("culprits") == [("batch/etl", "cpu", 5, 2, 7),
                                       ("nightly.service", "file-lock", 2, 2, 7)]
    assert fleet.table("regressions") == [
        ("db.service", "kernel", "6.1", "6.12", "asleep", "disk", 2, 20, 33.3),
        ("shop/cart", "image", "cart:9", "cart:10", "asleep", "lock", 0, 9, 16.7),
        ("web.service", "deploy", "before", "after", "waiting", "cpu", 1, 5, 16.7)]
    assert fleet.table("same-second") == [(f"{ago(3):%F %T}", 2, 1, 1, "row-2")]
    assert fleet.table("trace", "row-2") == [
        (f"{ago(3):%F %T}", "a", "mailer.service", 7, 4, "file-lock",
         "nightly.service held /state", "a/flight/t.pftrace", None)]
    assert fleet.table("trace", "row-5")[0][-2:] == (None, "cooling down")


def test_each_victim_of_a_folded_row_counts_once(fleet):
    """Under the cgroupfs driver a pod has no unit, and under systemd's it is in both lists."""
    pod = {"unit": None, "namespace": "shop", "container": "app"}
    fleet.append("a", "stalls", row(1, ago(1), **pod, pod="web-1"),
                 row(2, ago(1), **pod, pod="web-2", count=6,
                     other_units=f"kubelet.service docker-{'ab' * 32}.scope box/nginx.service",
                     other_containers="shop/web-1/app shop/web-3/app db box"))
    fleet.append("a", "usage", usage("db.service", 1))
    fleet.upload("a")
    fleet.load()
    victims = fleet.ask("SELECT DISTINCT victim FROM victims ORDER BY victim")
    assert [one["victim"] for one in victims] == [
        "box/nginx.service", "db", "kubelet.service", *(f"shop/web-{n}/app" for n in "123")]
    assert fleet.table("culprits") == [("nightly.service", "file-lock", 6, 1, 1)]


def test_containers_that_share_a_name_or_a_user_are_culprits_of_each_other(fleet):
    def between(number, victim, culprit):
        return row(number, ago(1), mechanism="cpu", **victim,
                   **{f"culprit_{key}": value for key, value in culprit.items()})

    web = {"unit": None, "namespace": "shop", "pod": "web-1", "container": "app"}
    rootless = {"unit": "user@1000.service", "container": "db"}
    fleet.append("a", "stalls", between(1, web, web | {"pod": "batch-x"}), between(2, web, web),
                 between(3, rootless, rootless | {"container": "hog"}))
    fleet.append("a", "usage", usage("db.service", 1))
    fleet.upload("a")
    fleet.load()
    assert fleet.table("culprits") == [("hog", "cpu", 1, 1, 0.5), ("shop/app", "cpu", 1, 1, 0.5)]


# After a signal, it holds the lock from one moment to the next, and then idles until a third.
LOCKER = """
import fcntl, os, signal, sys, time
lock, (takes, frees, ends) = open("/run/ledger", "w"), map(float, sys.argv[1:])
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
open(f"/scratch/{os.getpid()}.ready", "w").close()
signal.sigwait([signal.SIGUSR1])
for moment, operation in (takes, fcntl.LOCK_EX), (frees, fcntl.LOCK_UN):
    time.sleep(max(moment - time.time(), 0))
    fcntl.flock(lock, operation)
while time.time() < ends:
    time.sleep(0.5)
"""
KEPT = "stalls.d/*.jsonl* usage.d/*.jsonl* flight/*.pftrace"
ACTIVE_S, SLOW_S = 20, 600


def stage(fleet, host, kernel, moment, booted_before_s, victims, hold_s):
    """nightly holds a lock, for which the victims begin to wait at that moment.

    The clock jumps to just before it when all is ready, however long that took.
    """
    with contextlib.closing(Guest(Hardware(kernel), True)) as guest:
        def collect():
            archive = guest.run(f"cd /var/lib/tracedd && shopt -s nullglob && tar -c {KEPT}",
                                check=False).stdout_bytes
            (fleet.folder / host).mkdir(exist_ok=True)
            run("tar", "-xp", "-C", fleet.folder / host, input=archive)

        def is_logged():
            rows = guest.run("cat /var/lib/tracedd/stalls.d/*.jsonl", check=False).json_lines()
            ended = {one["unit"] for one in rows if one["trace"] and not one.get("ongoing")}
            return ended >= {f"{unit}.service" for unit in victims}

        guest.put("locker.py", LOCKER)
        guest.run(f"echo {host} >/proc/sys/kernel/hostname; date -s @{moment - booted_before_s}")
        # Emulation makes the explainer far slower than its usual budget allows for, and adds
        # stalls whose traces would begin a cooldown.
        flight = guest.read("/etc/tracedd/sessions.d/flight.conf") + "Cooldown=0s\n"
        guest.start_daemon("[Daemon]\nUsageLog=yes\nUsageLogEvery=5s\nStallCpuPercent=100\n",
                           {"flight": flight})
        moments = {"nightly": f"0 {moment + hold_s} 0",
                   **dict.fromkeys(victims, f"{moment + 0.1} 0 {moment + ACTIVE_S}")}
        for unit, times in moments.items():
            guest.run(f"systemd-run -q -u {unit} python3 /scratch/locker.py {times}")
        wait_for(lambda: len(guest.glob("/scratch/*.ready")) == len(moments), "the lockers",
                 timeout=SLOW_S, interval=1)
        # So the service was seen with this kernel that long ago.
        wait_for(lambda: "ledger.service" in guest.run("cat /var/lib/tracedd/usage.d/*",
                                                       check=False).stdout,
                 "the first rows", timeout=SLOW_S, interval=1)
        collect()
        fleet.upload(host)

        guest.run(f"pids=$(basename -as .ready *.ready); date -s @{moment - 8}; kill -USR1 $pids")
        wait_for(lambda: is_logged() and int(guest.run("date +%s").stdout) > moment + ACTIVE_S + 10,
                 "the stalls", timeout=SLOW_S, interval=5)
        guest.systemctl("stop", "tracedd")
        collect()


def test_two_guests_are_one_fleet(fleet, tracectl):
    # The guests run in turn, each with its clock set to before the same moment.
    moment = int(time.time())
    stage(fleet, "alpha", "6.1", moment, 7200, ["ledger"], 2)
    stage(fleet, "beta", "6.12", moment, 3600, ["ledger", "audit"], 9)
    fleet.load()
    fleet.store.stop()
    for host in "alpha", "beta":
        assert "could not copy" in fleet.upload(host, check=False).stderr
    fleet.store.start()
    for host in "alpha", "beta":
        fleet.upload(host)
    for path in fleet.store.rclone("lsf", "-R", "--files-only", "--include", "*.zst",
                                   "traces:").stdout.split()[::2]:
        fleet.store.rclone("copyto", f"traces:{path}", f"traces:{path}.twice.jsonl.zst")
    fleet.load()

    # Nothing is lost, and nothing counts twice.
    logs = [fleet.folder / host / "stalls.d" for host in ("alpha", "beta")]
    stalls = tracectl("stalls", "--json", *logs).json_lines()
    assert fleet.ask("SELECT id, duration_ns FROM stalls ORDER BY id") == sorted(
        ({key: one[key] for key in ("id", "duration_ns")} for one in stalls),
        key=lambda one: one["id"])
    minutes = [json.loads(line) for log in fleet.folder.glob("*/usage.d/usage.jsonl")
               for line in log.read_text().splitlines()]
    assert fleet.ask("SELECT CAST(sum(ns) AS BIGINT) AS ran FROM usage_days "
                     "WHERE state = 'running'") == [{"ran": sum(m["running_ns"] for m in minutes)}]
    assert tracectl("stalls", "--json", "copy/stalls").json_lines() == stalls
    assert {one["id"] for one in tracectl("stalls", "--json", "copy").json_lines()} >= \
        {one["id"] for one in stalls}

    # A busy emulator adds stalls of its own, which are left aside.
    worst = [one for one in fleet.table("worst-services") if one[5] == "file-lock"]
    assert [(one[0], one[2], one[3]) for one in worst] == [("ledger.service", 2, 2),
                                                           ("audit.service", 1, 1)]
    assert worst[0][1] == pytest.approx(11, abs=2)
    assert ("nightly.service", "file-lock", 3, 2) in [one[:4] for one in fleet.table("culprits")]
    risen = {one[4]: one[2:4] for one in fleet.table("regressions")
             if one[:2] == ("ledger.service", "kernel") and one[5] == "file-lock"}
    assert risen.keys() == {"asleep", "stalled"}
    assert [kernel.split(".")[1] for kernel in risen["asleep"]] == ["1", "12"]
    second = f"{datetime.datetime.fromtimestamp(moment, datetime.timezone.utc):%F %T}"
    assert (second, 2) in [one[:2] for one in fleet.table("same-second")]

    [found] = fleet.ask(query_text("trace", worst[0][-1]))
    assert found["host"] == "beta"
    why = tracectl.json("why", f"copy/{found['path']}", "--tid", found["tid"])
    assert (why["mechanism"], why["object"]) == ("file-lock", "/run/ledger")
