"""The usage log of a whole machine, under the shipped unit."""

import json

import pytest

S = 10**9
LOG = "/var/lib/tracedd/usage.d/usage.jsonl"


def rows_of(guest, unit):
    rows = map(json.loads, guest.read(LOG).splitlines() if guest.glob(LOG) else [])
    return list({row["id"]: row for row in rows if row["unit"] == unit}.values())


def test_each_unit_gets_its_own_times_also_across_a_restart(guest):
    guest.start_daemon()
    assert not guest.glob(LOG)
    guest.put("/etc/tracedd/tracedd.conf", "[Daemon]\nUsageLog=yes\nUsageLogEvery=4s\n")
    guest.systemctl("reload", "tracedd")
    guest.wait_for(lambda: rows_of(guest, "tracedd.service"))

    guest.run("systemd-run -q -u locked flock -o /run/l sh -c 'flock /run/l true & sleep 2'")
    guest.run("systemd-run -q --wait -u capped -p CPUQuota=25% -p Nice=5 bash -c "
              "'while ((SECONDS < 4)); do :; done; read -r line </proc/self/schedstat; "
              "echo $line >/scratch/counts'")
    guest.wait_for(lambda: rows_of(guest, "locked.service"))
    guest.run("systemd-run -q --wait -u brief true && systemctl restart tracedd")
    guest.wait_for(lambda: rows_of(guest, "brief.service"))

    ran_ns, waited_ns, _ = map(int, guest.read("counts").split())
    capped = rows_of(guest, "capped.service")
    assert sum(row["running_ns"] for row in capped) == pytest.approx(ran_ns, rel=0.1)
    assert sum(row["waiting_ns"] for row in capped) == pytest.approx(waited_ns, rel=0.1)
    assert waited_ns > 2 * ran_ns
    locked = [(row["asleep_ns"] or {}).get("file-lock", 0)
              for row in rows_of(guest, "locked.service")]
    assert 1.5 * S < sum(locked) < 6 * S
