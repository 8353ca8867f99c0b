"""Each privilege of the DaemonSet is needed: something works with it, and fails without it.

Podman starts these containers, since an emulated kubelet takes minutes for each.
"""

import pytest

from fleet.kubernetes_node import RUNTIMES, daemon_set, make_image

pytestmark = pytest.mark.guest(extra_packages=RUNTIMES, disposable=True)

HOST_PIDS = "--pid=host"
CGROUP_MOUNT = "--volume=/sys/fs/cgroup:/sys/fs/cgroup:ro"
# As a kubelet sets up the pod. The limit on locked memory is the one that systemd gives a runtime.
OTHER_OPTIONS = ["--cap-drop=ALL", "--cgroupns=private", "--network=none", "--read-only",
                 "--security-opt=no-new-privileges", f"--ulimit=memlock={8 << 20}",
                 "--volume=/run/tracedd:/run/tracedd", "--volume=/var/lib/tracedd:/var/lib/tracedd"]


# The guest's own tracectl asks, through the shared socket.
def names_kernel_functions(guest):
    checks = guest.tracectl("doctor", "--json", check=False).json()["checks"]
    return next(check["ok"] for check in checks if check["name"] == "kallsyms")


def runs_ahead(guest):
    return "-10" in guest.run("ps -o nice= -C tracedd").stdout.split()


def locks_its_memory(guest):
    return guest.run(r"grep -E 'VmLck:\s+[1-9]' /proc/$(pgrep --oldest -x tracedd)/status",
                     check=False).returncode == 0


def watches_pressure(guest):
    return guest.tracectl("start", "pressure", "--preset", "none", "--ring", "1M",
                          "--trigger", "psi:cpu:20%", check=False).returncode == 0


def unwinds(guest):
    """A program that only its owner may read, and that has no frame pointers."""
    program = guest.spawn(["/scratch/call_tree", "600"], user="outsider")
    guest.wait_for("pgrep -x call_tree")
    recording = guest.tracectl("record", "--pid", program.pid, "--preset", "none", "--sample", "49",
                               "--stacks", "dwarf", "-d", "4s", "-o", "t.pftrace", check=False)
    program.kill()
    print(recording.stderr)
    return recording.returncode == 0 and "main;run;left;spin" in guest.tracectl(
        "export", "t.pftrace", "--format", "folded", "-o", "-", check=False).stdout


def ends_its_helpers(guest):
    guest.spawn(["tracectl", "record", "--preset", "none", "--sample", "9", "--stacks", "dwarf",
                 "-d", "2s", "-o", "t.pftrace"])
    guest.wait_for("pgrep -u 65533 -x tracedd-unwind")
    waiting = "timeout 40 sh -c 'while pgrep -x tracedd-unwind; do sleep 2; done'"
    return guest.run(waiting, check=False).returncode == 0


# What is lost without each: an ability, or else the start, with these last words.
CAPABILITIES = {
    "SYS_ADMIN": "CAP_SYS_ADMIN",
    "SYS_PTRACE": "CAP_SYS_PTRACE",
    "DAC_READ_SEARCH": unwinds,
    "SYSLOG": names_kernel_functions,
    "SETUID": unwinds,
    "SETGID": unwinds,
    "KILL": ends_its_helpers,
    "IPC_LOCK": locks_its_memory,
    "SYS_NICE": runs_ahead,
    "SYS_RESOURCE": watches_pressure,
}
GRANTS = {f"--cap-add={name}": loss for name, loss in CAPABILITIES.items()} | {
    HOST_PIDS: "hostPID: true", CGROUP_MOUNT: "mount the host's there"}


def start(guest, image, grants):
    """Returns what the daemon said before it was ready, or before it exited."""
    guest.run(["podman", "rm", "--force", "--ignore", "--time=0", "tracedd"])
    podman = guest.spawn(["podman", "run", "--name=tracedd", *OTHER_OPTIONS, *grants, image,
                          "--host-cgroups"])
    guest.wait_for(lambda: (output := podman.output()).returncode is not None
                   or "is ready" in output.stderr, "the daemon", timeout=300)
    print(podman.output().stderr)
    return podman.output().stderr


def test_nothing_more_can_be_taken_away(guest):
    context = daemon_set()["spec"]["template"]["spec"]["containers"][0]["securityContext"]
    assert context["capabilities"] == {"drop": ["ALL"], "add": list(CAPABILITIES)}
    image, archive = make_image(guest)
    guest.run(["podman", "load", "-i", archive], timeout=600)
    guest.workload("call_tree", "-fomit-frame-pointer")
    guest.run("chown outsider call_tree; chmod 700 call_tree; mkdir -p /run/tracedd")

    assert "is ready" in start(guest, image, GRANTS)
    for ability in dict.fromkeys(filter(callable, GRANTS.values())):
        assert ability(guest), ability.__name__

    needless = []
    for grant, loss in GRANTS.items():
        print(f"Without {grant}:", flush=True)
        said = start(guest, image, [other for other in GRANTS if other != grant])
        if not ("is ready" in said and not loss(guest) if callable(loss) else loss in said):
            needless.append(grant)
    assert needless == []
