"""Real runtimes stall under the shipped session, and are named when nothing is left of them."""

import json
import os

import pytest

from lib.paths import BUILD, SOURCE
from lib.process import run

pytestmark = [pytest.mark.slow, pytest.mark.guest(
    extra_packages=("default-jre-headless", "nodejs", "runc"), disposable=True)]

SERVERS = SOURCE / "tests/workloads/servers"
SLOW_S = 600
STALL_S = 6
JAVA = ["java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
        "-XX:+PreserveFramePointer", "-XX:+UseSerialGC", "-Xmx32m", "-cp", "/app", "Ledger"]
# The container has a root, pids and a /tmp of its own, and borrows the guest's /usr and /etc.
CONTAINER = {
    "ociVersion": "1.0.2",
    "root": {"path": "root"},
    "process": {"args": JAVA, "cwd": "/", "env": ["PATH=/usr/bin"],
                "user": {"uid": 1003, "gid": 1003}},
    "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
               {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
               {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs",
                "options": ["mode=1777"]},
               *({"destination": path, "source": path, "options": ["rbind", "ro"]}
                 for path in ("/usr", "/etc", "/lib", "/lib64"))],
    "linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}]},
}


def deploy(guest, folder):
    env = os.environ | {"GOCACHE": str(BUILD / "go-cache"), "HOME": str(folder), "CGO_ENABLED": "0"}
    run("go", "build", "-ldflags=-s -w", "-o", folder / "shop", SERVERS / "shop.go", env=env,
        timeout=SLOW_S)
    run("javac", "--release", "17", "-d", folder, SERVERS / "Ledger.java", timeout=SLOW_S)
    guest.run("mkdir -p /srv/apps/ledger/root/app")
    guest.put("/srv/apps/shop", folder / "shop")
    guest.put("/srv/apps/web.mjs", SERVERS / "web.js")
    guest.put("/srv/apps/ledger/root/app/Ledger.class", folder / "Ledger.class", 0o644)
    guest.put("/srv/apps/ledger/config.json", json.dumps(CONTAINER))


def ask(guest, port, seconds, **options):
    return guest.run(f"exec 3<>/dev/tcp/127.0.0.1/{port} && echo {seconds} >&3 && cat <&3",
                     timeout=SLOW_S, **options)


def stall(guest, port):
    """Returns the row of the stall log that has its trace."""
    guest.wait_for(lambda: ask(guest, port, 0, check=False).stdout, "the server", SLOW_S)
    pid = int(guest.run(f"ss -Hltnp sport :{port} | grep -Po 'pid=\\K\\d+'").stdout)
    guest.run(f"for i in {{1..30}}; do exec 3<>/dev/tcp/127.0.0.1/{port}; echo 0 >&3; read -u 3; "
              "sleep 0.1; done", timeout=SLOW_S)
    began = guest.run("date -u +%FT%T").stdout.strip()
    ask(guest, port, STALL_S)

    def find():
        rows = guest.run("cat /var/lib/tracedd/stalls.d/stalls.jsonl", check=False).json_lines()
        return next((row for row in rows if row["pid"] == pid and row["start"] >= began
                     and row["mechanism"] == "running" and row["trace"]), None)
    return guest.wait_for(find, f"the row of the server on {port}", 180)


def test_three_servers_are_named_after_their_files_are_gone(guest, tracectl, tmp_path):
    deploy(guest, tmp_path)
    guest.start_daemon()
    unit = ["systemd-run", "-q", "--working-directory=/srv/apps", "--unit"]
    guest.run([*unit, "shop", "/srv/apps/shop"])
    guest.run([*unit, "web", "-p", "PrivateTmp=yes", "node", "--perf-basic-prof", "web.mjs"])
    guest.run([*unit, "ledger", "runc", "run", "--bundle", "ledger", "ledger"])
    for port in 7001, 7002, 7003:
        guest.wait_for(lambda: ask(guest, port, 0, check=False).stdout, "the server", SLOW_S)

    rows = {function: stall(guest, port) for function, port in
            (("main.priceBasket", 7001), ("renderPage", 7002), ("Ledger.settleAccounts", 7003))}
    guest.run("runc kill ledger; systemctl stop shop web; "
              "while systemctl -q is-active ledger; do sleep 0.2; done; rm -r /srv/apps",
              timeout=SLOW_S)
    assert not guest.glob("/tmp/perf-*") and not guest.glob("/tmp/*/tmp/perf-*")

    for function, row in rows.items():
        scope = ("--tid", row["tid"], "--at", row["start"])

        def is_named_elsewhere():
            trace = guest.fetch(f"/var/lib/tracedd/{row['trace']}.pftrace")
            return function in (tracectl.json("why", trace, *scope)["object"] or "")
        # The JVM wrote its map only as it ended.
        guest.wait_for(is_named_elsewhere, f"{function} in {row['trace']}", 180)
        assert function in guest.tracectl("why", "--json", *scope, timeout=SLOW_S).json()["object"]
    assert rows["main.priceBasket"]["object"] == "main.priceBasket"
