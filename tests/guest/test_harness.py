"""The harness itself: other tests rely on its clock, its users and its reset."""

import time

import pytest

from guest.harness.machine import MachineError


def test_clock_keeps_the_hosts_time(guest):
    for _ in range(2):
        before = time.time()
        now = float(guest.run(["date", "+%s.%N"]).stdout)
        assert before - 2 < now < time.time() + 2
        time.sleep(0.5)
    assert guest.read("/proc/sys/kernel/osrelease").startswith("%d.%d." % guest.version)


def test_reset_undoes_a_test(guest):
    data = bytes(range(256)) * 4096
    guest.put("file", data)
    assert guest.get("file") == data
    assert "(tracedd)" in guest.run(["id"], user="member").stdout
    assert "(tracedd)" not in guest.run(["id"], user="outsider").stdout
    sleeper = guest.spawn(["sleep", "1000"])
    guest.run("systemd-run --unit=leftover sleep 1000; echo 2 >/proc/sys/kernel/kptr_restrict;"
              "echo 0 >/sys/devices/system/cpu/cpu1/online")
    assert "sleep 1000" in guest.journal("leftover")

    assert guest.reset()

    assert guest.glob("*") == guest.glob(f"/proc/{sleeper.pid}") == []
    assert guest.systemctl("is-active", "leftover", check=False).stdout == "inactive\n"
    assert guest.read("/proc/sys/kernel/kptr_restrict") == "0\n"
    assert guest.read("/sys/devices/system/cpu/online") == "0-1\n"
    assert guest.journal("leftover") == ""


@pytest.mark.guest(kernels=["6.12"], disposable=True)
def test_a_guest_that_meets_a_stale_breakpoint_is_given_up(guest):
    with pytest.raises(MachineError, match="stale breakpoint"):
        guest.run("echo 'Oops: int3: 0000' >/dev/ttyS0; sleep 1000")
    assert guest.froze()
