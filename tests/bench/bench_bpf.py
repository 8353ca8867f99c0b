"""The size of the BPF programs, and an emulated guest's context-switch rate under them."""

import re
import statistics

from bench import measure
from guest.harness.guest import Guest
from guest.harness.machine import Hardware
from guest.harness.matrix import KERNELS

INSTRUCTION_BYTES = 8
NO_EVENTS = "[Session]\nPreset=none\n"
RULES = NO_EVENTS + "Trigger=runq:1s\nTrigger=blocked:5s\n"
SETUPS = {
    "No programs": ("no", NO_EVENTS),
    "runq and blocked rules": ("no", RULES),
    "Per-unit metrics": ("yes", NO_EVENTS),
    "Both": ("yes", RULES),
}


def switches_per_second(guest, setup, loops):
    unit_metrics, session = SETUPS[setup]
    guest.systemctl("stop", "tracedd")
    guest.start_daemon(f"[Daemon]\nUnitMetrics={unit_metrics}\n", {"bench": session})
    output = guest.run(["taskset", "-c", 1, "perf", "bench", "sched", "pipe", "-l", loops]).stdout
    return 2 * int(re.search(r"(\d+) ops/sec", output)[1])


def instruction_counts(guest):
    """As the verifier leaves them: without dead branches, and with map look-ups inlined."""
    return [[program["name"], program["bytes_xlated"] // INSTRUCTION_BYTES]
            for program in guest.run(["bpftool", "-j", "prog", "show"]).json()
            if program.get("name", "").startswith(("waits_", "units_"))]


def main():
    options = measure.options(__doc__)
    loops = 2_000 if options.quick else 30_000
    rates = {setup: [] for setup in SETUPS}
    guest = Guest(Hardware(KERNELS[-1]), installed=True)
    try:
        for _ in range(options.runs):
            for setup in SETUPS:
                rates[setup].append(switches_per_second(guest, setup, loops))
        counts = instruction_counts(guest)
    finally:
        guest.close()

    measure.print_table([f"Program, on Linux {KERNELS[-1]}", "Instructions"], counts)
    plain = statistics.median(rates["No programs"])
    measure.print_table(["Emulated guest, no events recorded", "Switches a second", "Ratio"], [
        [setup, measure.spread(values, 0), f"{statistics.median(values) / plain:.2f}"]
        for setup, values in rates.items()])


if __name__ == "__main__":
    main()
