"""The image's archive, before Docker and Podman. The Kubernetes tests give it to containerd."""

import re
import shlex

import pytest

from fleet.kubernetes_node import RUNTIMES, make_image
from lib.paths import SOURCE

pytestmark = pytest.mark.guest(extra_packages=RUNTIMES, disposable=True)


def documented_command(runtime):
    page = (SOURCE / "docs/kubernetes.md").read_text().replace("\\\n", "")
    return [runtime, *shlex.split(re.search(r"^docker (run .*)", page, re.MULTILINE)[1])]


@pytest.mark.parametrize("runtime", ["docker", "podman"])
def test_it_runs_as_the_manual_says(guest, tracectl, runtime):
    def call(*arguments, **options):
        return guest.run([runtime, *arguments], timeout=600, **options)

    name, archive = make_image(guest)
    call("load", "-i", archive)
    command = documented_command(runtime)
    assert name in command
    guest.run(command, timeout=600)

    guest.wait_for("curl -fsS --max-time 10 http://127.0.0.1:9654/readyz")
    checks = call("exec", "tracedd", "tracectl", "doctor", "--json").json()["checks"]
    assert {check["name"] for check in checks if not check["ok"]} <= {"io_uring"}
    snapshot = guest.host_dir / "now.pftrace"
    snapshot.write_bytes(call("exec", "tracedd", "tracectl", "snapshot", "-o", "-").stdout_bytes)
    assert "test-agent.service" in tracectl("report", "sched", snapshot, "--by", "unit").stdout

    call("stop", "tracedd")
    assert guest.instances() == []
