"""A guest as a Kubernetes node: containerd, and a kubelet that runs static pods."""

import copy
import json
import sys
import time
import uuid

import yaml

from guest.harness.image import disk_image
from lib.conda import conda_program
from lib.paths import SOURCE
from lib.process import run, wait_for

sys.path.append(str(SOURCE))
from deploy.image.build import build_image  # noqa: E402
from deploy.image.oci import Entry, write_image  # noqa: E402

KUBERNETES = "1.34"
RUNTIMES = ("containerd", "docker.io", "podman", "runc")
MANIFESTS = SOURCE / "deploy/kubernetes"
NODE_NAME = "node-7"
BUSYBOX_IMAGE = "localhost/busybox:test"
TIMEOUT_S = 600

CONTAINERD_CONFIG = f"""\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX_IMAGE}"
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
"""
NETWORK = {"cniVersion": "0.4.0", "name": "pods", "plugins": [
    {"type": "ptp", "ipam": {"type": "host-local", "subnet": "192.0.2.0/24"}}]}
KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
    "staticPodPath": "/etc/kubernetes/manifests", "cgroupDriver": "systemd",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    # With no API server, there is nobody to ask who may connect.
    "enableServer": False, "address": "127.0.0.1", "readOnlyPort": 10255,
    "authentication": {"webhook": {"enabled": False}}, "authorization": {"mode": "AlwaysAllow"},
    "makeIPTablesUtilChains": False, "resolvConf": "", "runtimeRequestTimeout": "10m",
    "imageGCHighThresholdPercent": 100, "evictionHard": {"memory.available": "1Mi"},
}


def kubectl_program():
    return conda_program(f"kubernetes-client={KUBERNETES}", "kubectl")


def daemon_set(*patches):
    documents = yaml.safe_load_all((MANIFESTS / "tracedd.yaml").read_text())
    found = next(document for document in documents if document["kind"] == "DaemonSet")
    for patch in patches:
        found = run(kubectl_program(), "patch", "--local", "-f", "-", "-o", "json",
                    "--patch-file", MANIFESTS / patch, input=json.dumps(found), env={}).json()
    return found


def pod_of(workload):
    """The pod that the controller would make."""
    template, metadata = copy.deepcopy(workload["spec"]["template"]), workload["metadata"]
    template["metadata"] |= {"name": metadata["name"], "namespace": metadata["namespace"]}
    return {"apiVersion": "v1", "kind": "Pod"} | template


def shell_pod(namespace, name, script, resources):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace, "name": name},
            "spec": {"terminationGracePeriodSeconds": 1, "containers": [{
                "name": "main", "image": BUSYBOX_IMAGE, "imagePullPolicy": "Never",
                "command": ["/busybox", "sh", "-c", script], "resources": resources}]}}


def make_image(guest, for_uploads=False):
    """Returns the name of one of tracedd's images, and the path of its archive in the guest."""
    assert guest.build.archive  # Builds what is installed.
    name, archive = build_image(guest.build.folder, guest.host_dir, for_uploads)
    return name, guest.put(archive.name, archive)


class Node:
    def __init__(self, guest, image_archives):
        self.guest = guest
        busybox = (disk_image(guest.system, RUNTIMES) / "busybox").read_bytes()
        write_image(guest.host_dir / "busybox.tar", BUSYBOX_IMAGE, guest.system.architecture,
                    {"/busybox": Entry(busybox)}, {"Entrypoint": ["/busybox", "sleep", "1d"]})
        guest.run("mkdir -p /etc/kubernetes/manifests /etc/containerd /etc/cni/net.d; "
                  "rm -rf /etc/cni/net.d/* /var/lib/tracedd /run/tracedd; modprobe overlay")
        guest.put("/etc/containerd/config.toml", CONTAINERD_CONFIG)
        guest.put("/etc/cni/net.d/10-pods.conflist", json.dumps(NETWORK))
        guest.put("/etc/kubernetes/kubelet.json", json.dumps(KUBELET_CONFIG))
        guest.put("kubelet", conda_program(f"kubernetes-node={KUBERNETES}", "kubelet"))

        guest.systemctl("start", "containerd")
        for archive in guest.put("busybox.tar", guest.host_dir / "busybox.tar"), *image_archives:
            self.ctr("images", "import", archive)
        guest.run(["systemd-run", "-q", "--unit", "kubelet", "--nice", "1", "/scratch/kubelet",
                   "--config", "/etc/kubernetes/kubelet.json", "--hostname-override", NODE_NAME,
                   "--housekeeping-interval", "1m"])

    def ctr(self, *arguments, **options):
        return self.guest.run(["ctr", "--namespace", "k8s.io", *arguments], timeout=TIMEOUT_S,
                              **options)

    def _path(self, pod):
        return f"/etc/kubernetes/manifests/{pod['metadata']['name']}.json"

    def _find(self, pod):
        """Empty if the kubelet does not have the pod."""
        answer = self.guest.run(["curl", "-fsS", "http://127.0.0.1:10255/pods"], check=False)
        pods = [] if answer.returncode else answer.json()["items"] or []
        return next((other for other in pods if other["metadata"]["name"] == static_name(pod)), {})

    def status(self, pod):
        return self._find(pod).get("status", {})

    def container(self, pod):
        """The status of its one container."""
        return self.status(pod).get("containerStatuses", [{}])[0]

    def wait_for(self, condition, what):
        print(f"{time.strftime('%T')} waiting for {what}", flush=True)
        return wait_for(condition, what, TIMEOUT_S, interval=4)

    def create(self, pod):
        self.guest.run(["mv", self.guest.put("pod.json", json.dumps(pod)), self._path(pod)])

    def start(self, pod):
        def is_ready():
            status = self.container(pod)
            reason = status.get("state", {}).get("waiting", {}).get("reason", "")
            assert "Err" not in reason and not status.get("restartCount"), (status, self.logs(pod))
            return status.get("ready")

        self.create(pod)
        self.wait_for(is_ready, f"{static_name(pod)} to be ready")

    def delete(self, *pods):
        """Returns once the kubelet has removed their cgroups."""
        uids = [self._find(pod)["metadata"]["uid"] for pod in pods]
        self.guest.run(["rm", *map(self._path, pods)])
        self.wait_for(lambda: not any(self.guest.glob(f"/sys/fs/cgroup/kubepods.slice/*/*{uid}*")
                                      for uid in uids), "the pods to go")

    def daemon_pid(self):
        return int(self.guest.run(["pgrep", "--oldest", "-x", "tracedd"]).stdout)

    def container_id(self, pod):
        return self.container(pod)["containerID"].removeprefix("containerd://")

    def exec(self, pod, *command, **options):
        """As `kubectl exec` does."""
        return self.ctr("tasks", "exec", "--exec-id", uuid.uuid4().hex, self.container_id(pod),
                        *command, **options)

    def logs(self, pod):
        """Of the running containers, and of those before them."""
        paths = self.guest.glob(f"/var/log/pods/*_{static_name(pod)}_*/*/*.log")
        return "".join(map(self.guest.read, sorted(paths)))

    def get(self, pod, path, port):
        return self.guest.run(["curl", "-fsS", f"http://{self.status(pod)['podIP']}:{port}{path}"])


def static_name(pod):
    return f"{pod['metadata']['name']}-{NODE_NAME}"
