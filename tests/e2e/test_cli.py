"""tracectl's command line: usage, errors, and how `record` treats its file and its command."""

import json
import os
import pty
import re
import select
import signal
import socket
import subprocess
import sys
import threading

import pytest

from lib.paths import SOURCE, TRACECTL, TRACEDD
from lib.process import TIMEOUT_S, run, wait_for

NOBODY = ("--socket", "nobody.sock")


def commands(tracectl):
    return re.findall(r"^  ([a-z]+)  ", tracectl("--help").stdout, re.MULTILINE)


def is_whole(tracectl, trace):
    return not tracectl.json("info", trace)["truncated"]


@pytest.fixture
def sleeper():
    """A process of ours for --pid."""
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process.pid
        process.kill()


def test_help_and_version_go_to_stdout(tracectl):
    assert re.fullmatch(r"tracectl \d+\.\d+\.\d+\n", tracectl("--version").stdout)
    assert {"record", "snapshot", "doctor", "mark"} <= set(commands(tracectl))
    assert tracectl("help", "start").stdout == tracectl("start", "-h").stdout
    assert tracectl(check=False).returncode == 2


def test_every_option_is_in_the_manual_and_completes(tracectl):
    page = run(sys.executable, SOURCE / "docs/man/from_help.py", SOURCE / "docs/man/tracectl.1.in",
               TRACECTL).stdout.replace("\\-", "-")
    script = f'. "{SOURCE}/docs/man/tracectl.bash"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); ' \
             '_tracectl; echo "${COMPREPLY[*]}"'
    for command in commands(tracectl):
        text = tracectl(command, "--help").stdout
        options = re.findall(r"^  (?:-\w,|   ) (--[a-z-]+)", text, re.MULTILINE)
        assert f'.SS "tracectl {command} ' in page
        assert [option for option in options if option not in page] == []
        assert run("bash", "-c", script, "-", TRACECTL, command, "--").stdout.split() == options


@pytest.mark.parametrize("arguments, words", [
    ("recrod", "did you mean 'record'?"),
    ("snap", "did you mean 'snapshot'?"),
    ("record --prest sched", "did you mean '--preset'?"),
    ("record -d", "-d needs a value"),
    ("record -o --strict", "-o needs a value"),
    ("record --strict=no", "--strict takes no value"),
    ("record -d 5m", "'5m' is ambiguous"),
    ("record -d 0", "more than zero"),
    ("record --preset shed", "there is no preset 'shed'; there are sched,"),
    ("record --filter pid>1", "a filter must follow the event"),
    ("record --pid me", "'me' is not a process id"),
    ("record --cpus 3-1", "--cpus"),
    ("record --only", "--only needs a command"),
    ("record make", "put '--' before it"),
    ("record --", "a command must follow"),
    ("record --ring 1M", "record has no option '--ring'"),
    ("start", "usage: tracectl start NAME"),
    ("start ../a", "cannot name a session"),
    ("stop a -o f --discard", "either -o or --discard"),
    ("snapshot --last 1s --from -2s", "either --last or --from"),
    ("snapshot --from -1s --to -2s", "--from must be earlier"),
    ("snapshot --from yesterday", "is not a moment"),
    ("start a --host h", "does not work with --host"),
    ("status --host=-oProxyCommand=x", "is not a host"),
])
def test_wrong_usage_is_explained_with_status_2(tracectl, tmp_path, arguments, words):
    result = tracectl(*NOBODY, *arguments.split(), check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
    assert not list(tmp_path.iterdir())


def test_with_a_command_our_failures_are_125(tracectl):
    assert tracectl(*NOBODY, "record", "--bogus", "--", "true", check=False).returncode == 125
    assert tracectl(*NOBODY, "record", "--only", "--", "true", check=False).returncode == 125


def test_a_named_socket_is_never_replaced_by_a_private_daemon(tracectl, sleeper):
    result = tracectl("record", "-p", sleeper, "-d", "1ms", check=False,
                      env={"TRACEDD_SOCKET": "nobody.sock"})
    assert result.returncode == 1
    assert "no daemon is listening at nobody.sock" in result.stderr


@pytest.mark.parametrize("answer, words", [
    (b"", "closed the connection"),
    (b"HTTP/1.1 400 Bad Request\r\n", "over the limit"),
    (b"\x01\0\0\0\xff", "not a control message"),
    (b"\x02\0\0\0\x08\x63", "speaks protocol version 99"),
])
def test_a_socket_that_is_not_a_daemons_is_reported(tracectl, tmp_path, monkeypatch, answer, words):
    def serve():
        with server.accept()[0] as client:
            client.recv(4096)
            client.sendall(answer)

    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("other.sock")
        server.listen()
        threading.Thread(target=serve, daemon=True).start()
        result = tracectl("status", "--socket", "other.sock", check=False)
    assert result.returncode == 1
    assert words in result.stderr


def test_doctor_and_events_need_no_daemon(root, tracectl):
    report = tracectl.json("doctor", *NOBODY)
    checks = {check["name"]: check for check in report["checks"]}
    assert (report["ok"], report["daemon"], checks["tracefs"]["ok"]) == (True, False, True)
    assert checks["drain"]["ok"] and "read back" in checks["drain"]["detail"]
    assert checks["btf"]["ok"] == os.path.exists("/sys/kernel/btf/vmlinux")
    assert all(check["ok"] or check["cure"] for check in checks.values())
    assert "sched/sched_switch" in tracectl.json("events", "sched/*")["events"]


def test_record_passes_on_its_commands_status_and_output(root, tracectl, tmp_path):
    result = tracectl("--only", "record", "--", "sh", "-c", "echo $0; exit 7", "--help",
                      check=False)
    [trace] = tmp_path.iterdir()
    assert (result.returncode, result.stdout) == (7, "--help\n")
    assert re.fullmatch(r"trace-\d{8}-\d{6}\.pftrace", trace.name)
    assert trace.stat().st_mode & 0o777 == 0o600
    assert f"tracectl report {trace.name}" in result.stderr
    assert is_whole(tracectl, trace)


def test_a_command_starts_with_ordinary_signals_and_no_descriptor_of_ours(daemon):
    probe = ["sh", "-c", "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"]
    assert daemon.tracectl("record", "--only", "--", *probe).stdout == run(*probe).stdout
    killed = daemon.tracectl("record", "--only", "--", "sh", "-c", "kill $$", check=False)
    assert killed.returncode == 128 + signal.SIGTERM


def test_a_failed_start_leaves_an_existing_file_alone(daemon, tmp_path):
    (tmp_path / "old").write_text("precious")
    (tmp_path / "script").write_text("#!/no/such/interpreter\n")
    (tmp_path / "script").chmod(0o755)
    for status, arguments in [(127, ["--", "no-such-command"]), (126, ["--", "./old"]),
                              (127, ["--", "./script"]),
                              (125, ["-e", "sched/no_such_event", "--", "touch", "ran"])]:
        result = daemon.tracectl("record", "--only", "-o", "old", *arguments, check=False)
        assert result.returncode == status, result.stderr
    assert daemon.tracectl("snapshot", "absent", "-o", "old", check=False).returncode == 1
    assert (tmp_path / "old").read_text() == "precious"
    assert sorted(os.listdir(tmp_path)) == ["old", "script"]


def test_a_commands_output_stays_out_of_the_trace_and_the_json(daemon, tracectl, tmp_path):
    piped = daemon.tracectl("record", "--only", "-o", "-", "--", "echo", "noise")
    (tmp_path / "piped").write_bytes(piped.stdout_bytes)
    assert "noise" in piped.stderr and is_whole(tracectl, "piped")

    (tmp_path / "link").symlink_to("piped")
    summary = daemon.tracectl.json("record", "--only", "-o", "link", "--", "echo", "noise")
    assert (tmp_path / "link").is_symlink()
    assert summary["events"] == tracectl.json("info", "piped")["events"] > 0
    assert summary["bytes"] == (tmp_path / "piped").stat().st_size


def test_the_duration_ends_the_recording_and_not_the_command(daemon, tracectl):
    child = daemon.tracectl.spawn("record", "--only", "-d", "50ms", "-o", "t", "--",
                                  "sh", "-c", "read status; exit $status", stdin=subprocess.PIPE)
    while b"waiting for 'sh'" not in (line := child.stderr.readline()):
        assert line
    assert is_whole(tracectl, "t")
    child.communicate(b"9\n", TIMEOUT_S)
    assert child.returncode == 9


def test_a_signal_to_tracectl_alone_reaches_the_command(daemon, tracectl, tmp_path):
    child = daemon.tracectl.spawn("record", "--only", "-o", "t", "--", "sleep", "600")
    wait_for((tmp_path / "t").exists)
    child.terminate()
    assert child.wait(TIMEOUT_S) == 128 + signal.SIGTERM
    assert is_whole(tracectl, "t")


def test_a_second_signal_gives_up_on_a_daemon_that_does_not_answer(tracectl, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("mute.sock")
        server.listen()
        child = tracectl.spawn("record", "--socket", "mute.sock")
        with server.accept()[0] as client:
            client.recv(4096)
            wait_for(lambda: child.send_signal(signal.SIGINT) or child.poll() is not None)
    assert child.returncode == 1 and b"interrupted again" in child.stderr.read()
    assert os.listdir(tmp_path) == ["mute.sock"]


def read_until(terminal, pattern):
    seen = b""
    while not re.search(pattern, seen):
        assert select.select([terminal], [], [], TIMEOUT_S)[0], seen
        seen += os.read(terminal, 4096)


def test_a_terminal_gets_a_live_line_and_ctrl_c_a_whole_file(root, tracectl, sleeper):
    terminal, inside = pty.openpty()
    streams = {"stdin": inside, "stdout": inside, "stderr": inside}
    assert tracectl.spawn("record", "-p", sleeper, "-o", "-", **streams).wait(TIMEOUT_S) == 2
    read_until(terminal, rb"would garble the terminal")

    with subprocess.Popen(["setsid", "--ctty", TRACECTL, "record", "-p", str(sleeper), "-o", "t"],
                          cwd=tracectl.cwd, **streams) as child:
        try:
            read_until(terminal, rb"\r[\d.]+ s  [\d,]+ events  .*B  0 lost")
        finally:
            os.write(terminal, b"\x03")
        read_until(terminal, rb"Saved t: .*\n.*ui\.perfetto\.dev")
    os.close(terminal)
    os.close(inside)
    assert child.returncode == 0
    assert is_whole(tracectl, "t")


def test_traces_of_one_second_do_not_replace_each_other(daemon, tmp_path, sleeper):
    daemon.tracectl("start", "a", "-p", sleeper)
    children = [daemon.tracectl.spawn("snapshot", "a") for _ in range(4)]
    assert [child.wait(TIMEOUT_S) for child in children] == [0] * 4
    assert len(list(tmp_path.iterdir())) == 4


def test_tail_prints_only_the_events_that_it_is_given(root, tracectl):
    with subprocess.Popen(["sh", "-c", "while sleep 0.02; do :; done"]) as shell:
        try:
            tail = tracectl.spawn("tail", "--json", "-p", shell.pid, "-e", "sched_process_exec")
            events = [json.loads(tail.stdout.readline()) for _ in range(5)]
        finally:
            shell.kill()
    tail.send_signal(signal.SIGINT)
    assert tail.wait(60) == 0
    assert {(event["event"], event["comm"]) for event in events} == {
        ("sched/sched_process_exec", "sleep")}


def test_a_session_from_start_to_fetch(daemon, tracectl, tmp_path, sleeper):
    ask = daemon.tracectl
    assert ask.json("start", "a", "-p", sleeper, "--ring", "1M")["name"] == "a"
    [session] = ask.json("status")["sessions"]
    assert session["options"] == f"--preset sched,spans --pid {sleeper} --ring 1M"
    assert re.search(r"^a +ring +root .* of 1 MiB$", ask("status", "a").stdout, re.MULTILINE)
    assert ask.json("doctor")["daemon"]

    text = [line for line in ask("metrics").stdout.splitlines() if not line.startswith("#")]
    samples = ask.json("metrics")["metrics"]
    assert len(samples) == len(text)
    assert any(sample["labels"].get("session") == "a" for sample in samples)

    saved_id = ask.json("stop", "a")["saved_id"]
    [saved] = ask.json("list")["traces"]
    assert saved["id"] == saved_id and saved_id in ask("list", "a").stdout
    assert ask.json("fetch", saved_id, "-o", "copy")["bytes"] == saved["bytes"]
    assert (tmp_path / "copy").read_bytes() == open(saved["path"], "rb").read()
    assert ask.json("status")["sessions"] == []


def test_the_documented_configuration_is_valid_and_complete(tracectl, tmp_path):
    page = (SOURCE / "docs/configuration.md").read_text()
    (tmp_path / "sessions.d").mkdir()
    (tmp_path / "sessions.d/api.conf").write_text(re.search(r"```ini\n(.*?)```", page, re.S)[1])
    defaults = re.findall(r"^\| `(\w+=)` \| `(\w+)`", page, re.MULTILINE)
    (tmp_path / "tracedd.conf").write_text("\n".join(["[Daemon]", *map("".join, defaults)]))
    run(TRACEDD, "--check-config", "--config", tmp_path / "tracedd.conf")

    names = re.findall(r" --([a-z-]+)", tracectl("start", "--help").stdout.split("Options:")[1])
    keys = {f"{name.title().replace('-', '')}=" for name in names[:names.index("json")]}
    for text in page, (SOURCE / "docs/man/tracedd.conf.5").read_text():
        assert [key for key in keys if key not in text] == []
