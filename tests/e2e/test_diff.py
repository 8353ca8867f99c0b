"""`tracectl diff`, on made-up schedules."""

import pytest

from lib.schedules import UNINTERRUPTIBLE, Machine
from lib.stall_rows import starved


def changes(tracectl, *arguments):
    found = tracectl.json("diff", *arguments)["changes"]
    sizes = [abs(change["change"]) for change in found]
    assert sizes == sorted(sizes, reverse=True)
    return {(change.get("comm", change["unit"]), change["state"]): change for change in found}


def test_two_traces_of_different_lengths_are_compared_as_rates(tmp_path, tracectl):
    good = starved(["api"], [], 10_001).save(tmp_path / "good")
    bad = starved(["api"], [(2000, 4000)], 5001).save(tmp_path / "bad")
    found = changes(tracectl, good, bad)
    hog, waiting = found["hog.service", "running"], found["api.service", "waiting"]
    assert (hog["new"], hog["good_rate"]) == (True, 0)
    assert hog["bad_rate"] == pytest.approx(0.4, abs=0.01)
    assert (waiting["new"], waiting["mechanism"]) == (False, "cpu")
    assert waiting["change"] == pytest.approx(0.4, abs=0.01)
    assert changes(tracectl, bad, good)["hog.service", "running"]["gone"]
    assert {name for name, _ in changes(tracectl, good, bad, "--unit", "hog", "--by", "thread")} \
        == {"hog"}

    text = tracectl("diff", good, bad).stdout
    assert {line.split()[-1] for line in text.splitlines() if "hog" in line} == {"new"}
    assert "Nothing changed" in tracectl("diff", good, good).stdout


def test_two_ranges_of_one_trace(tmp_path, tracectl):
    starved(["api"], [(2000, 4000)], 5001).save(tmp_path / "a@b")
    found = changes(tracectl, "a@b@..+1.5s", "a@b@+2.5s..+3.5s")
    assert found["hog.service", "running"]["bad_rate"] == pytest.approx(1)
    assert found["api.service", "running"]["gone"]
    outside = tracectl("diff", "a@b", "a@b@+9s..", check=False)
    assert outside.returncode == 1 and "a@b@+9s..: that time is outside" in outside.stderr


def test_idleness_is_no_change_but_a_hang_is(tmp_path, tracectl):
    def save(name, sleeper=None, **how):
        machine = Machine("api", "db", "cron")
        machine.run(0, 0, "api")
        if sleeper:
            for ms in 100, 3100:
                machine.wake(ms, 1, sleeper)
                machine.run(ms + 0.1, 1, sleeper)
                machine.run(ms + 0.2, 1, None, **how)
        machine.run(4000, 0, None)
        return machine.save(tmp_path / name)

    good = save("good")
    assert ("cron.service", "asleep") not in changes(tracectl, good, save("idle", "cron"))
    hung = changes(tracectl, good, save("hung", "db", leaving=UNINTERRUPTIBLE))
    assert next(iter(hung)) == ("db.service", "asleep")


def test_time_that_was_not_recorded_is_no_change(tmp_path, tracectl):
    def save(name, lost):
        machine = Machine("api")
        for ms in range(0, 4001, 10):
            if lost and 1000 < ms < 3000:
                continue
            machine.wake(ms, 0, "api", lost=lost if ms == 3000 else 0)
            machine.run(ms + 0.01, 0, "api")
            machine.run(ms + 5, 0, None)
        return machine.save(tmp_path / name)

    answer = tracectl.json("diff", save("good", 0), save("bad", 600))
    assert answer["bad"]["recorded_ns"] == pytest.approx(2e9, rel=0.02)
    assert max(abs(change["change"]) for change in answer["changes"]) < 0.01
    assert "Events are missing" in answer["notes"][0]
