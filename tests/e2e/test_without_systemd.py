"""What stands in for the unit in a container: the endpoint's socket, probes, and kept rings."""

import os
import signal
import socket
import subprocess
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from lib.paths import TRACEDD
from lib.process import run, wait_for

HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture
def ring_dir():
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="tracedd-") as folder:
        yield Path(folder)


@pytest.fixture
def ticker():
    """A process of ours that wakes twenty times a second."""
    script = "import time\nwhile True: time.sleep(0.05)"
    with subprocess.Popen(["python3", "-c", script]) as process:
        yield process
        process.kill()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def get(address, path):
    try:
        with HTTP.open(f"http://{address}{path}", timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def refusal(daemon, *options, wrapper=()):
    done = run(*wrapper, TRACEDD, "--socket", daemon.folder / "other.sock", "--config",
               daemon.config, "--state-dir", daemon.state_dir, *options, check=False)
    assert done.returncode in (1, 2), done
    return done.stderr


def await_history(daemon):
    def status():
        session, = daemon.tracectl.json("status", "flight")["sessions"]
        return session["events"] >= 20
    wait_for(status, "some events")


def saved_traces(daemon):
    return sorted((daemon.state_dir / "flight").glob("*.pftrace"))


def test_the_next_daemon_saves_the_ring_of_a_killed_one(stopped_daemon, ring_dir, ticker, tracectl):
    daemon, options = stopped_daemon, ["--ring-dir", ring_dir]
    daemon.configure(sessions={"flight": f"[Session]\nPreset=sched\nPid={ticker.pid}\n"})
    await_history(daemon.start(options=options))
    daemon.tracectl("snapshot", "-o", "before.pftrace")
    before = tracectl.events("before.pftrace")
    old_files = set(ring_dir.iterdir())
    assert {path.stat().st_mode & 0o777 for path in old_files} == {0o600}

    daemon.stop(signal.SIGKILL)
    await_history(daemon.start(options=options))
    saved, = wait_for(lambda: saved_traces(daemon), "the old ring in the spool")
    assert tracectl.events(saved)[:len(before)] == before
    wait_for(lambda: not old_files & set(ring_dir.iterdir()), "the old ring to go")

    assert daemon.stop() == 0
    assert not list(ring_dir.iterdir())


def test_a_damaged_or_foreign_file_does_not_keep_it_from_starting(stopped_daemon, ring_dir):
    damaged, foreign, other = (ring_dir / name for name in
                               ("tracedd.state.00", "tracedd.state.11", "state.22"))
    for path in damaged, foreign, other:
        path.write_text("nonsense")
    os.chown(foreign, 12345, 12345)
    stopped_daemon.start(options=["--ring-dir", ring_dir]).tracectl("status")
    wait_for(lambda: "was set aside" in stopped_daemon.log(), "the complaint")
    assert set(ring_dir.iterdir()) == {foreign, other}


def test_a_folder_that_cannot_keep_rings_is_refused(stopped_daemon, ring_dir):
    stopped_daemon.start(options=["--ring-dir", ring_dir])
    assert "another tracedd uses" in refusal(stopped_daemon, "--ring-dir", ring_dir)
    assert "is not in memory" in refusal(stopped_daemon, "--ring-dir", "/usr")
    assert "No such file" in refusal(stopped_daemon, "--ring-dir", ring_dir / "a" / "b")


def test_the_endpoint_serves_metrics_and_probes(stopped_daemon, ticker):
    daemon, address = stopped_daemon, free_address()
    good = f"[Session]\nPreset=sched\nPid={ticker.pid}\n"
    daemon.configure(sessions={"flight": good, "typo": good + "Event=sched/no_such_event\n"})
    daemon.start(options=["--metrics", address])

    assert get(address, "/healthz") == (200, "ok\n")
    status, text = get(address, "/readyz")
    assert status == 503 and "session typo could not be started" in text
    assert 'tracedd_events_total{session="flight"}' in get(address, "/metrics")[1]
    assert get(address, "/")[0] == 404
    assert "Address already in use" in refusal(daemon, "--metrics", address)

    daemon.configure(sessions={"typo": ""})
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: get(address, "/readyz") == (200, "ok\n"), "readiness")


@pytest.mark.parametrize("address",
                         ["9654", "localhost:9654", ":0", ":65536", "::1:9654", "[]:1", ""])
def test_a_malformed_address_is_refused(stopped_daemon, address):
    assert "write 127.0.0.1:9654" in refusal(stopped_daemon, "--metrics", address)


def test_the_host_name_is_in_traces_and_nowhere_else(stopped_daemon, tracectl):
    own_name = socket.gethostname()
    stopped_daemon.start(options=["--host-name", "node-7.example"])
    stopped_daemon.tracectl("record", "--only", "-o", "t.pftrace", "--", "true")
    assert "node-7.example" in tracectl("info", "t.pftrace").stdout
    assert socket.gethostname() == own_name
    for name in "", "$(NODE_NAME)", "a" * 65:
        assert "is not a host name" in refusal(stopped_daemon, "--host-name", name)


def test_a_cgroup_namespace_is_reported(stopped_daemon):
    daemon = stopped_daemon.start(wrapper=["unshare", "--cgroup"])
    checks = daemon.tracectl.json("doctor", check=False)["checks"]
    cgroups, = (check for check in checks if check["name"] == "cgroup v2")
    assert "--host-cgroups" in cgroups["cure"]
    wait_for(lambda: "may be misnamed" in daemon.log(), "the warning")
    assert "hostPID: true" in refusal(daemon, "--host-cgroups",
                                      wrapper=["unshare", "--pid", "--fork", "--mount-proc"])
