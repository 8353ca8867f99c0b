"""Every event of a real kernel, judged by trace-cmd, the kernel's text trace and Perfetto."""

import collections
import json
import re

import pytest

from lib import trace_processor
from lib.trace_cmd import Recording, by_cpu
from lib.tracks import assert_perfetto_draws_tracks

ORACLE = "/sys/kernel/tracing/instances/oracle"
TEXT_LINE = re.compile(r"-\d+ +\[(\d+)\] \S+ +\d+\.\d+: (\w+): (.*)")
WORK = f"""
    echo $$ $(<kernel-threads) >{ORACLE}/set_event_pid
    echo 1 >{ORACLE}/tracing_on
    dd if=/dev/zero of=data bs=64k count=4 conv=fsync status=none
    exec 3<>/dev/tcp/127.0.0.1/1
    sleep 0.01
    echo 0 >{ORACLE}/tracing_on
"""


def record_everything_twice(guest):
    """The daemon records the machine; an instance of ours, one command and the kernel's threads."""
    # On an emulated CPU of a busy host, enabling every event can outlast the watchdog.
    guest.run("""set -e; mkdir -p /run/systemd/system/tracedd.service.d; cd $_
        printf '[Service]\\nWatchdogSec=0\\n' >patient.conf; systemctl daemon-reload""")
    guest.start_daemon(sessions={})
    guest.run(f"""set -e; pgrep -P 2 >kernel-threads; mkdir {ORACLE}; cd {ORACLE}
        echo 0 >tracing_on; echo boot >trace_clock; echo 8192 >buffer_size_kb
        echo 1 >options/event-fork; echo 1 >events/enable""")
    guest.tracectl("record", "-e", "*", "--buffer-per-cpu", "16M", "--strict",
                   "-o", "live.pftrace", "--", "bash", "-c", WORK, timeout=300)
    guest.run(f"""set -e; echo 0 >{ORACLE}/events/enable; cat {ORACLE}/trace >text
        trace-cmd extract -B oracle -o trace.dat""", timeout=300)
    return guest.fetch("live.pftrace"), guest.fetch("trace.dat"), guest.read("text")


def attach_text(events, text):
    """Gives each event that the kernel prints by its `print fmt` its line of the text trace."""
    lines = collections.defaultdict(collections.deque)
    for cpu, name, line in TEXT_LINE.findall(text):
        lines[int(cpu), name].append(line)
    for event in events:
        queue = lines[event["cpu"], event["event"].split("/")[1]]
        event["text"] = queue.popleft() if queue else None


def names_not_in(text, event):
    if event["event"].startswith("raw_syscalls/"):
        return []
    return [(event["event"], name, text) for name in event["names"].values()
            if not re.search(rf"(?<![\w|]){re.escape(name)}(?![\w|+])", text)]


def pair_up(imported, live):
    """Pairs events with equal fields. Returns the pairs, and the imported events left over."""
    def key(event):
        return event["cpu"], event["tid"], event["event"], json.dumps(event["fields"])

    candidates = collections.defaultdict(list)
    for event in live:
        candidates[key(event)].append(event)
    pairs, alone = [], []
    for event in imported:
        if candidates[key(event)]:
            pairs.append((event, candidates[key(event)].pop()))
        else:
            alone.append(event)
    return pairs, alone


def assert_system_calls_are_named(events):
    """The kernel follows raw_syscalls/sys_enter with an event that is named after the call."""
    numbers = {event["fields"]["__syscall_nr"]: event["event"].removeprefix("syscalls/sys_enter_")
               for event in events if event["event"].startswith("syscalls/sys_enter_")}
    named = {event["fields"]["id"]: event["names"]["id"]
             for event in events if event["event"] == "raw_syscalls/sys_enter"}
    assert len(numbers) > 20
    for number, name in numbers.items():
        assert name in (named[number], f"new{named[number]}")


def test_all_events_agree_with_trace_cmd_and_the_kernel(guest, tracectl):
    live_trace, dat, text = record_everything_twice(guest)

    tracectl("import", dat, "-o", "imported.pftrace")
    imported = by_cpu(tracectl.events("imported.pftrace"))
    Recording(dat).assert_agrees(imported)
    kinds = {event["event"] for event in imported}
    assert len(kinds) > 150

    # Each instance fills in its own record, so a field that reads a clock may differ.
    live = tracectl.events(live_trace)
    pairs, alone = pair_up(imported, live)
    print(f"{len(imported)} events of {len(kinds)} kinds; with no equal in the live trace:",
          collections.Counter(event["event"] for event in alone))
    assert len(alone) < len(imported) / 100
    assert kinds <= {event["event"] for event in live}

    attach_text(imported, text)
    named = [(theirs["text"], ours) for theirs, ours in pairs if ours["names"]]
    assert not [wrong for line, event in named for wrong in names_not_in(line, event)][:10]
    # Only BTF knows this one.
    assert any(event["names"].get("mode") == "REL" for _, event in named)
    assert_system_calls_are_named(live)

    for trace in tracectl.cwd / "imported.pftrace", live_trace:
        if trace_processor.available():
            trace_processor.assert_clean(trace)
            assert_perfetto_draws_tracks(trace)


@pytest.mark.guest(kernels=["6.1", "6.12"], disposable=True)
def test_nearly_all_tables_resolve(guest):
    guest.run("modprobe -a btrfs xfs kvm fuse", check=False)
    program = guest.workload("count_tables", str(guest.build.make("libcommon.a")), "-lbpf",
                             "-lprotobuf-c", "-lm", "-lgcov")  # The last is for `./dev coverage`.
    formats = "/sys/kernel/tracing/events/*/*/format"
    rows = [line.split() for line in guest.run(f"{program} {formats}").stdout.splitlines()]
    resolved = sum(int(row[3]) for row in rows)

    # Counted without our parser, so it includes the tables that look up no field at all.
    total = int(guest.run(f"cat {formats} | grep -oE '__print_(symbolic|flags)' | wc -l").stdout)
    print(f"{resolved} of {total} tables resolve; {total - sum(int(row[2]) for row in rows)} look "
          f"up no field; unresolved: {[row[:2] for row in rows if row[2] != row[3]]}")
    assert resolved >= 0.95 * total


@pytest.mark.guest(kernels=["6.12"])
def test_hidden_kernel_addresses_give_a_note_and_no_names(guest, tracectl):
    guest.start_daemon(sessions={})
    guest.run("echo 2 >/proc/sys/kernel/kptr_restrict")
    result = guest.tracectl("record", "-e", "kmem/kmalloc", "--only", "-o", "t", "--", "true")
    assert "kptr_restrict" in result.stderr
    assert guest.read("/proc/sys/kernel/kptr_restrict") == "2\n"

    trace = guest.fetch("t")
    assert "kptr_restrict" in tracectl("info", trace).stdout
    sites = [event["fields"]["call_site"] for event in tracectl.events(trace, "-e", "kmalloc")]
    assert sites and not [site for site in sites if not re.fullmatch("0x[0-9a-f]+", site)]
