"""What `why` calls a stall, on made-up schedules. Real ones are replayed in test_incidents.py."""

import pytest

from lib.schedules import PREEMPTED, UNINTERRUPTIBLE, Machine
from lib.synthetic import MS

CONTRACT = {"found", "cause", "mechanism", "confidence", "object", "culprit", "summary", "advice",
            "findings", "device", "chain", "rivals", "needs", "sentences"}


def serve(machine, name, start, end, every=50, work=1):
    """A timer wakes it, and it works for a moment, on CPU 0."""
    for ms in range(start, end, every):
        machine.wake(ms, 0, name)
        machine.run(ms + 0.01, 0, name)
        machine.run(ms + work, 0, None)


def ask(tracectl, tmp_path, machine, *options):
    trace = machine.save(tmp_path / "t")
    why = tracectl.json("why", trace, *options)
    assert CONTRACT <= why.keys()
    assert tracectl.json("why", trace, *options, "-j", "3") == why
    return why


def length_ms(why):
    return (why["to_ns"] - why["from_ns"]) / MS


def test_a_thread_that_sleeps_for_want_of_work_did_not_stall(tmp_path, tracectl):
    machine = Machine("api-pool", "api-main", "monitor")
    machine.run(0, 0, "api-pool")
    machine.run(1, 0, None)
    serve(machine, "api-main", 10, 7000)
    machine.wake(7000, 1, "monitor")
    machine.run(7001, 1, "monitor")
    machine.wake(7002, 1, "api-pool")
    machine.run(7003, 1, "api-pool")
    why = ask(tracectl, tmp_path, machine, "--unit", "api", "--at", "+3s")
    assert not why["found"] and why["findings"] == [] and why["needs"] == ["--preset stalls"]


def test_a_comb_of_waits_is_one_stall(tmp_path, tracectl):
    machine = Machine("api", "hog")
    serve(machine, "api", 0, 2000)
    machine.wake(2000, 0, "api")
    for ms in range(2000, 5000, 100):
        machine.run(ms + 0.1, 0, "hog", PREEMPTED)
        machine.run(ms + 90, 0, "api", PREEMPTED)
    machine.run(5000, 0, None)
    serve(machine, "api", 5050, 7000)
    why = ask(tracectl, tmp_path, machine, "--unit", "api", "--at", "+3s")
    assert (why["mechanism"], why["culprit"]["unit"]) == ("cpu", "hog.service")
    assert length_ms(why) == pytest.approx(3000, abs=20)
    assert sum(finding["share"] for finding in why["findings"]) == pytest.approx(1, abs=0.01)
    assert why["findings"][0]["share"] == pytest.approx(0.9, abs=0.01)


def test_threads_that_always_share_a_cpu_did_not_stall(tmp_path, tracectl):
    names = [f"build-{n}" for n in range(6)]
    machine = Machine(*names)
    for turn in range(1500):
        machine.run(turn * 4, 0, names[turn % 6], PREEMPTED)
    assert not ask(tracectl, tmp_path, machine, "--unit", "build")["found"]


@pytest.mark.parametrize("n_jobs, found", [(1, True), (3, False)])
def test_a_long_run_is_a_stall_unless_it_is_the_threads_job(tmp_path, tracectl, n_jobs, found):
    machine = Machine("api")
    for start in range(0, n_jobs * 4000, 4000):
        serve(machine, "api", start, start + 2000)
        serve(machine, "api", start + 2000, start + 2001, work=1500)
    serve(machine, "api", n_jobs * 4000, n_jobs * 4000 + 1000)
    why = ask(tracectl, tmp_path, machine, "--unit", "api", "--at", "+3s")
    assert why["found"] == found
    if found:
        assert (why["mechanism"], length_ms(why)) == ("running", 1500)
        assert (why["confidence"], why["needs"]) == ("possible", ["--sample 99"])


def test_a_long_run_with_no_habit_to_judge_it_by_is_only_possible(tmp_path, tracectl):
    machine = Machine("api", "client")
    machine.run(0, 0, "api")
    machine.run(1, 0, None)
    machine.wake(4999, 1, "client")
    machine.run(4999.1, 1, "client")
    machine.wake(5000, 1, "api", target=0)
    machine.run(5000.1, 0, "api")
    machine.run(5001, 1, None)
    machine.run(8000, 0, None)
    why = ask(tracectl, tmp_path, machine, "--unit", "api", "--at", "+6s")
    assert (why["found"], why["cause"], why["confidence"]) == (True, "running", "possible")
    assert tracectl("stalls", "--json", tmp_path / "t").stdout == ""


def test_a_stall_that_outlasts_the_trace_is_said_to(tmp_path, tracectl):
    machine = Machine("api", "other")
    serve(machine, "api", 0, 1000)
    machine.wake(1000, 0, "api")
    machine.run(1001, 0, "api")
    machine.run(1002, 0, None, UNINTERRUPTIBLE)
    serve(machine, "other", 1050, 4000)
    why = ask(tracectl, tmp_path, machine)
    assert why["comm"] == "api" and "at least 2.95 s" in why["summary"]
    assert (why["mechanism"], why["confidence"], why["culprit"]) == ("unknown", "possible", None)


def test_min_finds_what_is_too_short_by_default(tmp_path, tracectl):
    machine = Machine("api", "hog")
    serve(machine, "api", 0, 2000)
    machine.run(2000, 0, "hog")
    machine.wake(2001, 0, "api")
    machine.run(2081, 0, "api")
    machine.run(2082, 0, None)
    serve(machine, "api", 2100, 4000)
    assert not ask(tracectl, tmp_path, machine)["found"]
    why = ask(tracectl, tmp_path, machine, "--min", "50ms")
    assert (why["runnable_ns"], why["culprit"]["comm"]) == (80 * MS, "hog")
    refused = tracectl("why", "t", "--min", "5m", check=False)
    assert refused.returncode == 2 and "--min" in refused.stderr


def test_no_all_clear_for_a_scope_that_fits_nobody(tmp_path, tracectl):
    machine = Machine("api")
    serve(machine, "api", 0, 1000)
    why = ask(tracectl, tmp_path, machine, "--unit", "apy")
    assert not why["found"] and "Did you mean api.service?" in why["summary"]
