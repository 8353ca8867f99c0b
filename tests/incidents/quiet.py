"""Leaves the shipped files alone with a healthy machine, which must save and log nothing."""

import time

from guest.harness.guest import Guest
from guest.harness.machine import Hardware

from . import stall_log
from .record import SERVERS

COMPILE = ("while :; do ls /usr/lib/python3*/*.py | xargs -P 4 -n 4 "
           "env PYTHONPYCACHEPREFIX=/var/tmp/compiled python3 -m py_compile; done")
LOADS = {
    "idle": {},
    "server": {"cache": "redis-server --port 0 --unixsocket /run/cache.sock --save ''",
               "clients": "sleep 2; redis-benchmark -s /run/cache.sock -c 20 -t get,set -l -q"
                          " >/dev/null"},
    "compile": {"build": COMPILE},
}


def daemon_cpu_s(guest):
    shown = guest.systemctl("show", "--value", "-p", "CPUUsageNSec", "tracedd").stdout
    return int(shown) / 1e9


def watch(kernel, load, minutes):
    """Prints what the daemon made of it. Returns whether that was nothing."""
    guest = Guest(Hardware(kernel, extra_packages=SERVERS), installed=True)
    try:
        guest.start_daemon()
        for unit, command in LOADS[load].items():
            guest.run(["systemd-run", "-q", "--unit", unit, "sh", "-c", command])
        before_s = daemon_cpu_s(guest)
        time.sleep(minutes * 60)
        share = (daemon_cpu_s(guest) - before_s) / (minutes * 60)
        for unit in LOADS[load]:
            guest.systemctl("is-active", unit)

        rows, traces = stall_log.fetch(guest), guest.glob("/var/lib/tracedd/flight/*.pftrace")
        for row in rows:
            print(f"{row['start']} {row['duration_ns'] / 1e9:.1f} s {row['unit']} {row['comm']} "
                  f"{row['mechanism']}: {row['summary']}")
        print(f"{kernel} {load}, {minutes:g} min: {len(rows)} rows, {len(traces)} traces, "
              f"{stall_log.cost(guest)}; the service took {share:.2%} of a CPU", flush=True)
        return not rows and not traces
    finally:
        guest.close()
