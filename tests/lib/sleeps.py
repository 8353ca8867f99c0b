"""What --preset stalls must say of tests/workloads/sleeps.py, on any kernel."""

from pathlib import Path

PROGRAM = Path(__file__).parent.parent / "workloads" / "sleeps.py"
MS = 1_000_000


def longest(report, comm):
    """Of `report offcpu --json`, the row with that thread's longest sleep."""
    return max((row for row in report["stacks"] if row["comm"] == comm),
               key=lambda row: row["max_ns"])


def has_frame(row, part):
    return any(part in frame for frame in row["stack"])


def check(report, ids, folder):
    rows = {comm: longest(report, comm) for comm in
            ("flock", "pipe", "tcp", "unix", "accept", "poll", "epoll", "futex", "timer")}
    for comm, row in rows.items():
        assert row["max_ns"] > 400 * MS and row["state"] == "S", row
        # A busy kernel leaves loopback's packets to a later softirq, which is nobody's.
        is_deferred = (comm in ("tcp", "accept", "poll", "epoll")
                       and row["waker"]["kind"] == "interrupt")
        if comm != "timer" and not is_deferred:
            assert (row["waker"]["kind"], row["waker"]["comm"]) == ("task", "waker"), row

    flock = rows["flock"]
    assert flock["syscall"] == "flock" and has_frame(flock, "lock_inode_wait")
    assert flock["object"]["path"] == f"{folder}/state.lock"
    assert flock["stack"][-1] == "schedule" and flock["waker"]["context"] == "task"
    assert has_frame(flock["waker"], "locks_")
    assert rows["pipe"]["syscall"] == "read"
    assert rows["pipe"]["object"] == {"kind": "pipe", "id": ids["pipe"], "flags": []}

    for comm in "tcp", "poll", "epoll":
        socket = rows[comm]["object"]
        assert (socket["protocol"], socket["peer"]) == ("tcp", f"127.0.0.1:{ids[comm]}")
        assert socket["flags"] == ([] if comm == "tcp" else ["one_of_many"])
        assert rows[comm]["waker"]["context"] == "softirq"
    assert rows["accept"]["object"]["local"] == f"127.0.0.1:{ids['tcp']}"
    assert rows["accept"]["object"]["flags"] == ["listens"]
    unix = rows["unix"]["object"]
    assert (unix["path"], unix["other_pid"]) == (f"{folder}/server.sock", ids["pid"])
    assert unix["flags"] == ["accepted"]

    assert (rows["futex"]["syscall"], rows["futex"]["object"]["kind"]) == ("futex", "futex")
    assert rows["timer"]["waker"]["kind"] == "interrupt"
    assert has_frame(rows["timer"]["waker"], "hrtimer") and has_frame(rows["timer"], "nanosleep")
    # A hundred sleeps of 20 ms.
    comb = [row for row in report["stacks"] if row["comm"] == "comb"]
    assert sum(row["total_ns"] for row in comb) > 800 * MS
    assert sum(row["count"] for row in comb) < 60
