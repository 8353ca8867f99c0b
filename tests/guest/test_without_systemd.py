"""The shipped session in a container's namespaces, where nothing of systemd is in reach."""

import json
import signal

LOG = "/var/lib/tracedd/stalls.d/stalls.jsonl"
CONTAINER = """exec unshare --cgroup --mount sh -c '
mount -t tmpfs none /run/systemd && umount /sys/kernel/tracing &&
exec tracedd --host-cgroups --host-name node-7 --metrics :9654 --ring-dir /dev/shm/rings'"""


def start(guest):
    daemon = guest.spawn(CONTAINER)
    guest.wait_for(lambda: "is ready" in daemon.output().stderr, "the daemon")
    return daemon


def rows(guest):
    return list(map(json.loads, guest.read(LOG).splitlines())) if guest.glob(LOG) else []


def test_it_logs_a_stall_and_keeps_its_history_through_a_kill(guest, tracectl):
    daemon = start(guest)
    assert guest.run("curl -fsS http://127.0.0.1:9654/readyz").stdout == "ok\n"
    guest.run("exec 9>/run/state; flock 9; "
              "systemd-run -q --unit mailer flock /run/state true 9>&-; sleep 2")
    # A sleep gets its evidence when it ends, or when a living daemon cuts a file.
    row = guest.wait_for(lambda: next((row for row in rows(guest)
                                       if row["comm"] == "flock" and not row.get("ongoing")), None))
    assert (row["host"], row["unit"], row["mechanism"]) == ("node-7", "mailer.service", "file-lock")

    old_instance, = guest.instances()
    daemon.send_signal(signal.SIGKILL)
    daemon.wait(check=False)
    # As a runtime does. A helper that is syncing the log holds the socket until it has died.
    guest.wait_for("! pgrep '^tracedd'")
    daemon = start(guest)
    assert old_instance not in guest.instances()
    saved, = guest.wait_for(lambda: guest.glob("/var/lib/tracedd/flight/*-stop.pftrace"))
    why = tracectl.json("why", guest.fetch(saved), "--unit", "mailer.service")
    assert why["mechanism"] == "file-lock"

    daemon.send_signal(signal.SIGTERM)
    daemon.wait()
    assert guest.instances() == [] and guest.glob("/dev/shm/rings/*") == []
