"""The usage log, of processes of the test's own."""

import datetime
import json
import os
import signal
import subprocess

import pytest

from lib.process import wait_for

S = 10**9
# Two spinners, of which one is niced, and many short-lived processes share a CPU.
WORK = """
flock -o lock sh -c 'flock lock true & sleep 2.5' &
for n in 0 1; do taskset -c {cpu} nice -n $n sh -c '
    while ((++i < 300000)); do :; done; cat /proc/$$/schedstat' & done
taskset -c {cpu} sh -c 'for i in $(seq 200); do cat /proc/self/schedstat; done'
wait; times
""".replace("sh -c", "bash -c")


@pytest.fixture
def shell(tmp_path):
    with subprocess.Popen(["bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          cwd=tmp_path, start_new_session=True) as process:
        yield process
        os.killpg(process.pid, signal.SIGKILL)


def configure(daemon, shell, keys):
    daemon.configure(f"[Daemon]\nUsageLogEvery=2s\n{keys}\n",
                     {"x": f"[Session]\nPid={shell.pid}\nTrigger=stall:1min\n"})


def rows_of(daemon):
    log = daemon.state_dir / "usage.d/usage.jsonl"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def end_of(row):
    start = datetime.datetime.fromisoformat(row["start"].replace("Z", "+00:00"))
    return start.timestamp() + row["duration_ns"] / S


def test_the_rows_agree_with_the_kernels_own_counts(stopped_daemon, shell):
    configure(stopped_daemon, shell, "UsageLog=yes")
    stopped_daemon.start()

    def is_written_up_to(moment):
        print(":", file=shell.stdin, flush=True)
        return any(end_of(row) > moment for row in rows_of(stopped_daemon))

    wait_for(lambda: is_written_up_to(0), "the first row", interval=0.2)
    print(WORK.format(cpu=min(os.sched_getaffinity(0))), file=shell.stdin, flush=True)
    waited_ns = sum(int(shell.stdout.readline().split()[1]) for _ in range(202))
    times = (shell.stdout.readline() + shell.stdout.readline()).split()
    ran_ns = sum(float(time.removeprefix("0m").removesuffix("s")) for time in times) * S
    ended = datetime.datetime.now().timestamp()
    wait_for(lambda: is_written_up_to(ended), "the last row", interval=0.2)

    rows = rows_of(stopped_daemon)
    print(*rows, sep="\n")
    assert len({row["id"] for row in rows}) == len(rows)
    # What a process does after it has begun to exit is in no row.
    assert 0.6 * ran_ns < sum(row["running_ns"] for row in rows) < 1.05 * ran_ns
    assert sum(row["waiting_ns"] for row in rows) >= waited_ns > ran_ns / 4
    locked_ns = [row["asleep_ns"].get("file-lock", 0) for row in rows]
    assert sum(locked_ns) == pytest.approx(2.5 * S, rel=0.2)
    assert all(ns <= row["duration_ns"] for ns, row in zip(locked_ns, rows))
    assert not any({"timer", "child"} & row["asleep_ns"].keys() for row in rows)
    metrics = stopped_daemon.tracectl("metrics").stdout
    assert "tracedd_usage_failed_total 0\n" in metrics


def test_it_says_when_no_session_can_serve_it(stopped_daemon):
    stopped_daemon.configure("[Daemon]\nUsageLog=yes\n")
    stopped_daemon.start()
    wait_for(lambda: "needs a session in sessions.d" in stopped_daemon.log(), "the warning")
