"""What a reboot and a power cut leave of the history."""

import pytest

from lib.markers import numbers_in, session
from lib.sick_spool import SPOOL

pytestmark = [pytest.mark.guest(disposable=True), pytest.mark.slow]


def saved(guest):
    return guest.tracectl("list", "--json").json()["traces"]


def test_why_explains_a_stall_from_just_before_a_reboot(guest, tracectl):
    guest.start_daemon()
    guest.run(["systemd-run", "-q", "--unit", "nightly", "flock", "/run/state", "sh", "-c",
               "touch /run/held; exec sleep 1d"])
    guest.wait_for(lambda: guest.glob("/run/held"), "the lock")
    guest.run("systemd-run -q --unit mailer flock /run/state true; "
              "until grep -q -- '->' /proc/locks; do sleep 0.1; done; sleep 1")
    moment = guest.run("date -u +%FT%T.%3NZ; sleep 1").stdout.strip()
    boot_id = guest.read("/proc/sys/kernel/random/boot_id")

    guest.reboot()
    assert guest.read("/proc/sys/kernel/random/boot_id") != boot_id
    guest.start_daemon()
    [last] = [trace for trace in saved(guest) if trace["reason"] == "shutdown"]
    assert not tracectl.json("info", guest.fetch(last["path"]))["truncated"]
    for question in [last["id"]], ["--at", moment], ["--from", "-1h"], []:
        why = guest.tracectl("why", "--json", "--unit", "mailer", *question).json()
        assert (why["mechanism"], why["object"], why["culprit"]["unit"]) == (
            "file-lock", "/run/state", "nightly.service"), question
    assert "mailer.service" in guest.tracectl("stalls").stdout


def test_every_file_opens_after_a_power_cut_in_the_middle_of_a_save(guest, tracectl):
    count = 50_000
    guest.start_daemon(sessions={
        "flight": "[Session]\nPreset=none\nCompress=none\nBefore=1h\nAfter=1ms\nCooldown=1ms\n"})
    marker_path = session(guest.tracectl, "flight")["marker_path"]
    guest.run([guest.workload("markers"), 0, count, marker_path])
    guest.tracectl("trigger", "flight")
    [whole] = guest.wait_for(lambda: saved(guest))

    # The daemon gets the CPU in slices, and is frozen for good once the file is half written.
    guest.put("/run/cut.py", f"""if True:
        import glob, os, pathlib, subprocess, time
        service = pathlib.Path("/sys/fs/cgroup/system.slice/tracedd.service")
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
        os.sched_setaffinity(0, [0])
        for thread in (service / "cgroup.threads").read_text().split():
            os.sched_setaffinity(int(thread), [0])
        subprocess.Popen(["tracectl", "trigger", "flight"], stdout=-3, stderr=-3)
        while not any(os.path.getsize(path) > {whole["bytes"] // 3}
                      for path in glob.glob("{SPOOL}/flight/.*.unfinished")):
            time.sleep(0.001)
        (service / "cgroup.freeze").write_text("1")
        os.sync()
        """)
    guest.cut_power(after="python3 /run/cut.py")
    assert guest.glob(f"{SPOOL}/flight/.*.unfinished")

    guest.start_daemon()
    first, second = guest.wait_for(lambda: len(traces := saved(guest)) == 2 and traces)
    assert first == whole and second["id"].endswith("-cut-short")
    files = guest.run(f"find {SPOOL}/flight -type f").stdout.split()
    assert sorted(files) == [first["path"], second["path"]]
    kept, cut = map(guest.fetch, sorted(files))
    assert [tracectl.json("info", file)["truncated"] for file in (kept, cut)] == [False, True]
    numbers, part = (numbers_in(tracectl, file) for file in (kept, cut))
    assert part and set(part) < set(numbers)
