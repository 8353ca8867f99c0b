"""On a hardened host tracedd does what it can, and `doctor` says what it cannot."""

import pytest

from lib import trace_processor


def failing_checks(result):
    """Those that fail and name a cure."""
    return {check["name"] for check in result.json()["checks"] if not check["ok"] and check["cure"]}


def test_without_io_uring_bpf_and_kernel_addresses(guest, tracectl):
    guest.put("/proc/sys/kernel/kptr_restrict", "2")
    denied = "bpf"
    if guest.glob("/proc/sys/kernel/io_uring_disabled"):
        guest.put("/proc/sys/kernel/io_uring_disabled", "2")
    else:
        denied += " io_uring_setup"
    guest.put("/run/systemd/system/tracedd.service.d/hardened.conf",
              f"[Service]\nSystemCallFilter=~{denied}\n")
    guest.systemctl("daemon-reload")
    guest.start_daemon()

    failing = failing_checks(guest.tracectl("doctor", "--json"))
    assert failing >= {"io_uring", "bpf", "kallsyms"}
    status = guest.tracectl("status", "--json").json()
    assert status["drain"] == "epoll"
    assert "stall:" in " ".join(status["sessions"][0]["notes"])
    shown = guest.systemctl("status", "--full", "--lines=0", "tracedd").stdout
    assert "Degraded: session flight: Running without the trigger rule 'stall:" in shown
    assert "BPF" in guest.tracectl("start", "x", "--trigger", "runq:1s", check=False).stderr

    result = guest.tracectl("record", "--preset", "sched", "-e", "timer/hrtimer_start", "--sample",
                            "99", "--off-cpu", "1ms", "-o", "t.pftrace", "--", "ls", "-R", "/etc")
    assert "kptr_restrict" in result.stderr and "BPF" in result.stderr
    assert guest.read("/proc/sys/kernel/kptr_restrict") == "2\n"
    trace = guest.fetch("t.pftrace")
    info = tracectl.json("info", trace)
    assert info["samples"] > 0 and info["event_counts"]["sched/sched_switch"] > 0
    timers = tracectl.events(trace, "-e", "timer/hrtimer_start")
    assert timers and all(event["fields"]["function"].startswith("0x") for event in timers)
    trace_processor.assert_clean(trace)


def test_a_session_that_cannot_start_shows_in_the_services_status_until_it_is_mended(guest):
    def status():
        return guest.systemctl("show", "--value", "-p", "StatusText", "tracedd").stdout

    guest.start_daemon(sessions={"odd": "[Session]\nPreset=none\nEvent=no/such_event\n"})
    assert status().startswith("Degraded: session odd could not be started: ")
    guest.put("/etc/tracedd/sessions.d/odd.conf", "[Session]\nPreset=none\n")
    guest.systemctl("reload", "tracedd")
    guest.wait_for(lambda: status().startswith("Every configured session has started"))


def test_doctor_fails_where_no_event_can_be_drained(guest):
    guest.put("/run/systemd/system/tracedd.service.d/deaf.conf",
              "[Service]\nSystemCallFilter=~io_uring_setup readv\n")
    guest.systemctl("daemon-reload")
    guest.start_daemon(sessions={})
    doctor = guest.tracectl("doctor", "--json", check=False)
    assert doctor.returncode == 1 and "drain" in failing_checks(doctor)
    assert guest.instances() == []


@pytest.mark.guest(disposable=True)
def test_under_lockdown(guest, tracectl):
    guest.put("/sys/kernel/security/lockdown", "integrity")
    guest.start_daemon()
    guest.tracectl("snapshot", "-o", "t.pftrace")
    assert tracectl.json("info", guest.fetch("t.pftrace"))["events"] > 0
    guest.systemctl("stop", "tracedd")

    guest.put("/sys/kernel/security/lockdown", "confidentiality")
    doctor = guest.tracectl("doctor", "--json", check=False)
    assert doctor.returncode == 1 and "lockdown" in failing_checks(doctor)
    refused = guest.tracectl("record", "-d", "1s", "-o", "none.pftrace", check=False)
    assert refused.returncode == 1 and "lockdown" in refused.stderr
    assert guest.glob("none.pftrace") == []
    assert guest.systemctl("start", "tracedd", check=False).returncode != 0
    assert guest.systemctl("show", "--value", "-p", "NRestarts", "tracedd").stdout == "0\n"


def test_in_a_pid_namespace(guest, tracectl):
    inside = ["unshare", "--pid", "--fork", "--mount-proc", "tracectl"]
    assert "pid namespace" in failing_checks(guest.run([*inside, "doctor", "--json"]))
    narrowed = guest.run([*inside, "record", "--only", "--", "true"], check=False)
    assert narrowed.returncode == 125 and "pid namespace" in narrowed.stderr
    assert "pid namespace" in guest.run([*inside, "record", "-d", "0.3s", "-o", "t.pftrace"]).stderr
    assert tracectl.json("info", guest.fetch("t.pftrace"))["events"] > 0


def test_a_pipe_that_keeps_failing_is_reported(guest, tracectl):
    guest.put("/run/systemd/system/tracedd.service.d/hardened.conf",
              "[Service]\nSystemCallFilter=~io_uring_setup readv\n")
    guest.systemctl("daemon-reload")
    guest.start_daemon(sessions={"ring": "[Session]\nPreset=sched\n"})
    guest.tracectl("snapshot", "ring", "-o", "t.pftrace")

    status, = guest.tracectl("status", "--json").json()["sessions"]
    assert "reading the kernel's events failed" in " ".join(status["notes"])
    assert "cannot read the kernel's events of CPU 0" in guest.journal()
    info = tracectl.json("info", guest.fetch("t.pftrace"))
    assert info["events"] == 0 and {gap["reason"] for gap in info["gaps"]} == {"dropped"}


def test_sampling_a_unit_with_perf_event_in_cgroup_v1_names_the_cause(guest):
    guest.run("mkdir v1 && mount -t cgroup -o perf_event none v1")
    try:
        result = guest.tracectl("record", "--unit", "systemd-journald.service", "--sample", "99",
                                "-d", "1s", "-o", "t.pftrace", check=False)
    finally:
        guest.run("umount v1")
    assert result.returncode == 1 and "cgroup_no_v1=perf_event" in result.stderr
    guest.wait_for("grep -qP '^perf_event\\t0' /proc/cgroups")
