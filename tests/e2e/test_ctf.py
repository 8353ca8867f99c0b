"""export --format ctf, judged by babeltrace2."""

import pytest

from lib import babeltrace
from lib.paths import SHARED
from lib.process import run
from lib.synthetic import MS, START_NS, Trace, busy


def export(tracectl, trace, *scope):
    path = trace.save(tracectl.cwd / "t.pftrace")
    result = tracectl("export", "--json", path, *scope, "--format", "ctf", "-o", "ctf")
    return result, *babeltrace.read(tracectl.cwd / "ctf")


def test_a_kernel_trace_as_readers_expect_it(tracectl, tmp_path):
    trace = busy()
    trace.event(100 * MS, 0, 100, "raw_syscalls/sys_enter", 1, 2, 3, 4, 5, 6, 2**64 - 1)
    trace.event(101 * MS, 0, 100, "raw_syscalls/sys_exit", 1, -9)
    trace.event(102 * MS, 0, 100, "raw_syscalls/sys_enter", -1, 0, 0, 0, 0, 0, 0)
    trace.span(100, 10 * MS, 20 * MS, "GET /", 'my "shop"')
    export(tracectl, trace, "--from", "+5ms")
    events = babeltrace.assert_same_events(tmp_path / "ctf",
                                           tracectl.events("t.pftrace", "--from", "+5ms"))

    assert sorted((e["ts"], e["name"], *e["fields"].values()) for e in events[:2]) == [
        (START_NS + 5 * MS, "lttng_statedump_process_state", tid, tid, 1, name, 0)
        for tid, name in ((100, "api"), (200, "db"))]
    assert [event["name"] for event in events[-3:]] == ["sys_write", "exit_syscall", "sys_unknown"]
    [span] = [event["fields"] for event in events if event["name"] == "tracedd_span"]
    assert (span["name"], span["end_ns"] - span["start_ns"]) == ("GET /", 10 * MS)

    metadata = (tmp_path / "ctf/metadata").read_text()
    assert metadata.startswith("/* CTF 1.8 */\n")
    for line in ('domain = "kernel"', 'tracer_name = "tracedd"', 'kernel_release = "6.12.0"',
                 'hostname = "alpha"', 'span_provider_0_name = "my \\"shop\\""'):
        assert line in metadata
    assert run("babeltrace2", "--clock-gmt", "--clock-date", tmp_path / "ctf").stdout.startswith(
        "[2026-01-02 03:02:10.005000000]")


def test_awkward_field_names_are_predictable(tracectl):
    names = ["event", "_x", "x", "nr", "nr", "struct", "_a_length"]
    trace = Trace(events={"test/odd": [(f"int {name}", "i") for name in names] + [
        ("int a[2]", "2i"), ("u8 mac[2]", "2B")], "test/none": [], "other/none": []})
    trace.event(1 * MS, 0, 7, "test/odd", *range(11))
    trace.event(2 * MS, 0, 7, "other/none")
    _, events, _ = export(tracectl, trace)
    assert events[0]["fields"] == {
        "event": 0, "_x": 1, "x": 2, "nr": 3, "nr_2": 4, "struct": 5, "_a_length": 6,
        "_a_length_2": 2, "a": [7, 8], "_mac_length": 2, "mac": [9, 10]}
    assert events[1]["name"] == "other_none"


def test_any_name_is_a_valid_string(tracectl):
    name = b'\t\n"\x1b\\abcdefghi\xc3'
    trace = Trace(host='a"\n\\')
    trace.task(7, name)
    trace.switch(1 * MS, 0, 7, name)
    _, [state, switch], _ = export(tracectl, trace)
    assert state["fields"]["name"] == switch["fields"]["next_comm"] == name.decode(errors="replace")


def test_time_that_steps_back_is_repaired_and_counted(tracectl):
    trace = Trace()
    for n, ts in enumerate([1, 5, 3, 4, 6]):
        trace.event(ts * MS, 0, 7, "test/tick", n)
    result, events, _ = export(tracectl, trace)
    assert [((e["ts"] - START_NS) // MS, e["fields"]["n"]) for e in events] == [
        (1, 0), (5, 1), (5, 2), (5, 3), (6, 4)]
    assert result.json()["repaired"] == 2 and "2 events were earlier" in result.stderr


def test_loss_is_in_the_packet_context(tracectl):
    trace = Trace()
    trace.event(1 * MS, 1, 7, "test/tick", 0, lost=12)
    trace.event(5 * MS, 1, 7, "test/tick", 1, lost=345)
    _, events, warnings = export(tracectl, trace)
    assert len(events) == 2
    assert "discarded 12 events" in warnings and "discarded 345 events" in warnings


def test_a_directory_in_use_is_left_alone(tracectl, tmp_path):
    path = busy(1).save(tmp_path / "t.pftrace")
    result = tracectl("export", path, "--format", "ctf", "-o", ".", check=False)
    assert result.returncode == 1 and "new or empty directory" in result.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_a_recording_of_all_events_has_equal_values(tracectl, tmp_path):
    recording = SHARED / "traces/server-6.12.dat.zst"
    if not recording.exists():
        pytest.skip(f"{recording} is missing; TRACEDD_SHARED names its folder")
    run("zstd", "-d", recording, "-o", tmp_path / "trace.dat")
    tracectl("import", "trace.dat", "-o", "t.pftrace")
    tracectl("export", "t.pftrace", "--format", "ctf", "-o", "ctf")
    babeltrace.assert_same_events(tmp_path / "ctf", tracectl.events("t.pftrace"))
