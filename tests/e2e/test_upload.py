"""`tracectl upload`, through the real rclone, with a folder as the store."""

import datetime
import json
import os
import shutil

import pytest

from lib.process import TIMEOUT_S, run, wait_for
from lib.stall_rows import EPOCH, lines, row, starved


class Host:
    def __init__(self, folder, tracectl):
        self.tracectl = tracectl
        self.state, self.work, self.store = (folder / name for name in ("state", "work", "store"))
        self.options = ["--state-dir", self.state, "--work-dir", self.work]
        self.state.mkdir()
        self.n_rotated = 0

    def log(self, kind="stalls"):
        (self.state / f"{kind}.d").mkdir(exist_ok=True)
        return self.state / f"{kind}.d/{kind}.jsonl"

    def append(self, text, kind="stalls"):
        with self.log(kind).open("ab") as log:
            log.write(text)

    def rotate(self):
        self.n_rotated += 1
        rotated = self.log().with_name(f"stalls-{self.n_rotated:016x}.jsonl.zst")
        run("zstd", "-q", "--rm", self.log(), "-o", rotated)
        return rotated

    def upload(self, **options):
        return self.tracectl("upload", *self.options, self.store, **options)

    def stored(self, kind="stalls"):
        """The numbers of the rows in each partition, with repeats."""
        found = {}
        for path in self.store.glob(f"{kind}/*/*/*.jsonl.zst"):
            rows = map(json.loads, run("zstd", "-dc", path).stdout.splitlines())
            found.setdefault("/".join(path.parts[-3:-1]), []).extend(
                int(one["id"].removeprefix("row-")) for one in rows)
        return {partition: sorted(numbers) for partition, numbers in found.items()}


@pytest.fixture
def host(tmp_path, tracectl, monkeypatch):
    monkeypatch.setenv("RCLONE_CONFIG", os.devnull)
    return Host(tmp_path, tracectl)


ALPHA = "date=2026-03-01/host=alpha"


def test_each_row_goes_once_to_its_own_date_and_host(host, tracectl):
    host.append(lines(row(0), row(1, EPOCH - datetime.timedelta(hours=4)), row(2, host="../b c"),
                      row(3, host=None)) + b"junk\n" + lines(row(4))[:50])
    host.append(lines({"id": "row-9", "host": "alpha", "start": row(9)["start"]}), "usage")
    assert "left out 1 line" in host.upload().stderr
    host.append(lines(row(4))[50:] + lines(row(5)))
    host.rotate()
    host.append(lines(row(6), row(6, duration_ns=3 * 10**9)))
    assert host.upload().stderr == ""
    assert host.stored() == {ALPHA: [0, 4, 5, 6, 6], "date=2026-02-28/host=alpha": [1],
                             "date=2026-03-01/host=_._b_c": [2],
                             "date=2026-03-01/host=unknown": [3]}
    assert host.stored("usage") == {ALPHA: [9]}

    # With nothing to send, it does not even need rclone.
    host.upload(env={"PATH": "/nowhere"})
    for folder in host.store, host.state:
        read = tracectl("stalls", "--json", folder).json_lines()
        assert len(read) == 7 and read[-1]["duration_ns"] == 3 * 10**9


def test_a_store_that_is_down_loses_nothing(host):
    host.store.touch()
    for number in range(3):
        host.append(lines(*(row(number * 5000 + n, summary="x" * 500) for n in range(5000))))
        if number < 2:
            host.rotate()
    failed = host.upload(check=False)
    assert failed.returncode == 1 and "could not copy the stalls" in failed.stderr
    host.store.unlink()
    host.upload()
    assert host.stored() == {ALPHA: list(range(15000))}


def test_a_loss_is_reported_and_lost_progress_only_repeats_rows(host):
    host.append(lines(row(0)))
    host.upload()
    host.append(lines(row(1)))
    host.rotate().unlink()
    host.append(lines(row(2)))
    host.rotate().write_bytes(b"damaged")
    host.append(lines(row(3)))
    warnings = host.upload().stderr
    assert "raise StallLogSize=" in warnings and "is damaged" in warnings

    host.append(lines(row(4)))
    shutil.rmtree(host.work)
    host.upload()
    assert host.stored() == {ALPHA: [0, 3, 3, 4]}


def test_a_rewritten_trace_is_sent_again_and_a_private_one_never(host, tracectl):
    spool = host.state / "flight"
    spool.mkdir()
    shared, private = (starved(["api"], [], 300, host="db3").save(spool / f"{name}.pftrace")
                       for name in ("shared", "private"))
    shared.chmod(0o640)
    private.chmod(0o600)
    host.upload()
    copy = host.store / "db3/flight/shared.pftrace"
    assert copy.read_bytes() == shared.read_bytes()

    times = shared.stat()
    starved(["api"], [], 900, host="db3").save(shared)
    os.utime(shared, ns=(times.st_atime_ns, times.st_mtime_ns))
    host.upload()
    assert copy.read_bytes() == shared.read_bytes()
    assert list(host.store.rglob("*.pftrace")) == [copy]


def test_it_goes_on_and_sends_the_last_rows_when_it_is_stopped(host, tracectl):
    host.append(lines(row(0)))
    host.append(lines(row(0)), "usage")
    service = tracectl.spawn("upload", *host.options, "--every", "1s", host.store)
    wait_for(lambda: (host.work / "usage.sent").exists(), "the first round")
    assert "another upload" in host.upload(check=False).stderr
    host.append(lines(row(1)))
    wait_for(lambda: len(list(host.store.glob("stalls/*/*/*.zst"))) == 2, "the next")
    host.append(lines(row(1)), "usage")
    service.terminate()
    assert service.wait(TIMEOUT_S) == 0
    assert host.stored() == host.stored("usage") == {ALPHA: [0, 1]}


def test_mistakes_name_their_cure(host, tracectl):
    host.append(lines(row(0)))
    assert "'traces:'" in tracectl("upload", *host.options, "traces", check=False).stderr
    assert "install the package rclone" in host.upload(check=False, env={"PATH": "/no"}).stderr
    shutil.rmtree(host.state)
    assert "state directory" in host.upload(check=False).stderr
