"""The stall: rule and the stall log, under the shipped files, with nobody asking."""

import json

LOG = "/var/lib/tracedd/stalls.d/stalls.jsonl"
STALL_MESSAGE_ID = "3b9d6f1e84a24c07b5e2d90c6a71f458"


def row_of(guest, unit, mechanism):
    def find():
        lines = guest.read(LOG).splitlines() if guest.glob(LOG) else []
        return next((row for row in map(json.loads, lines)
                     if (row["unit"], row["mechanism"]) == (unit, mechanism) and row["trace"]),
                    None)
    return guest.wait_for(find, f"a row for {unit}", timeout=120)


def start(guest, unit, *command):
    guest.run(["systemd-run", "-q", "--unit", unit, *command])


def test_stalls_get_rows_and_each_kind_its_trace(guest):
    guest.start_daemon()
    start(guest, "nightly", "flock", "/run/state", "sh", "-c", "touch /run/held; exec sleep 1d")
    guest.wait_for(lambda: guest.glob("/run/held"), "the lock")
    start(guest, "polite", "--nice=5", "flock", "/run/state", "true")
    start(guest, "mailer", "flock", "/run/state", "true")

    lock = row_of(guest, "mailer.service", "file-lock")
    guest.systemctl("stop", "polite", "mailer", "nightly")
    assert lock["object"] == "/run/state" and lock["ongoing"]
    assert guest.glob(f"/var/lib/tracedd/{lock['trace']}.pftrace")

    # Within the cooldown of that trace: a comb of short waits that never ends.
    start(guest, "api", "-p", "CPUQuota=10%", "sh", "-c", "while :; do :; done")
    comb = row_of(guest, "api.service", "throttled")
    guest.systemctl("stop", "api")
    assert comb["trace"] != lock["trace"]

    entries = guest.run("journalctl --sync; "
                        f"journalctl -o json MESSAGE_ID={STALL_MESSAGE_ID}").json_lines()
    assert (lock["id"], "file-lock") in [(entry["TRACEDD_STALL_ID"], entry["TRACEDD_MECHANISM"])
                                         for entry in entries]
    assert ('tracedd_stalls_total{unit="mailer.service",mechanism="file-lock"} 1\n'
            in guest.tracectl("metrics").stdout)
    assert "polite.service" not in [json.loads(line)["unit"]
                                    for line in guest.read(LOG).splitlines()]
