"""The manifests, before a real kube-apiserver on loopback."""

import contextlib
import json
import socket
import subprocess

import pytest

from fleet.kubernetes_node import KUBERNETES, MANIFESTS, daemon_set, kubectl_program, pod_of
from lib.conda import conda_program
from lib.process import run, wait_for

TOKEN = "token-for-this-test"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def server(folder, *command):
    with open(folder / f"{command[0].name}.log", "w") as log, subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, cwd=folder, env={}) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    etcd, peer, port = (f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}",
                        free_port())
    (folder / "tokens").write_text(f"{TOKEN},admin,1,system:masters\n")
    run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")

    def call(*arguments, **options):
        return run(kubectl_program(), "--server", f"https://127.0.0.1:{port}", "--token", TOKEN,
                   "--certificate-authority", folder / "apiserver.crt", "--warnings-as-errors",
                   *arguments, env={"HOME": str(folder)}, **options)

    with server(folder, conda_program("etcd", "etcd"), "--listen-client-urls", etcd,
                "--advertise-client-urls", etcd, "--listen-peer-urls", peer), \
            server(folder, conda_program(f"kubernetes-server={KUBERNETES}", "kube-apiserver"),
                   "--etcd-servers", etcd, "--bind-address=127.0.0.1", f"--secure-port={port}",
                   "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
                   "--cert-dir=.", "--token-auth-file=tokens", "--authorization-mode=RBAC",
                   "--service-account-key-file=accounts.key", "--service-account-issuer=test",
                   "--service-account-signing-key-file=accounts.key") as api_server:
        def is_ready():
            assert api_server.poll() is None, (folder / "kube-apiserver.log").read_text()[-4000:]
            return call("get", "--raw", "/readyz", check=False).returncode == 0
        wait_for(is_ready, "the API server", timeout=300, interval=2)
        call("apply", "--validate=strict", "-f", MANIFESTS / "tracedd.yaml")
        yield call


def admit(kubectl, workload, **options):
    """No controller runs, so this makes the pod that it would."""
    kubectl("create", "serviceaccount", "default", "-n", workload["metadata"]["namespace"],
            check=False)
    return kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-",
                   input=json.dumps(pod_of(workload)), **options)


def stored(kubectl):
    return kubectl("get", "daemonset", "tracedd", "-n", "tracedd", "-o", "json").json()


def test_it_accepts_the_daemon_set_and_admits_its_pod(kubectl):
    # This server, which lacks --allow-privileged, would refuse a privileged container.
    admit(kubectl, stored(kubectl))


def test_it_would_refuse_a_misspelt_field(kubectl):
    misspelt = daemon_set()
    misspelt["spec"]["template"]["spec"]["hostPid"] = True
    refusal = kubectl("apply", "--validate=strict", "-f", "-", input=json.dumps(misspelt),
                      check=False)
    assert refusal.returncode == 1 and "hostPid" in refusal.stderr


def test_it_accepts_the_patches(kubectl):
    # An unknown field in a patch draws a warning, which is an error here.
    for patch in "config-patch.yaml", "upload-patch.yaml":
        kubectl("-n", "tracedd", "patch", "daemonset", "tracedd", "--patch-file", MANIFESTS / patch)
    admit(kubectl, stored(kubectl))
