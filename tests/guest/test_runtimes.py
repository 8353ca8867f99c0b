"""Containers that Docker, Podman and containerd really run, from an image that is made here."""

import pytest

from guest.test_containers import rows_of, threads
from guest.test_usage import LOG as USAGE_LOG

pytestmark = [pytest.mark.slow, pytest.mark.guest(
    extra_packages=("containerd", "docker.io", "podman", "runc"), disposable=True)]

SLOW_S = 600
RUN = "run --network none --security-opt apparmor=unconfined"
NAP = "sh -c 'while :; do sleep 0.2; done'"


def sh(guest, command, **options):
    return guest.run(command, timeout=SLOW_S, **options).stdout.strip()


def prepare(guest):
    sh(guest, "mkdir -p root/bin; cp /bin/busybox root/bin; "
              "for name in sh sleep true; do ln -s busybox root/bin/$name; done; "
              "tar -C root -cf image.tar .; chmod a+r image.tar")
    guest.start_daemon(config="[Daemon]\nUsageLog=yes\n", sessions={
        "flight": "[Session]\nRing=32M\nTrigger=stall:1s:container=limited\n"})


def named(guest, tracectl, container, comm="sh", session="flight"):
    return guest.wait_for(
        lambda: threads(guest, tracectl, session, "--container", container).get(comm),
        f"{comm} in {container}")


def usage_rows(guest):
    return guest.run(["cat", USAGE_LOG], check=False).json_lines()


def start_docker(guest, driver):
    guest.put("/etc/docker/daemon.json", '{"bridge": "none", "iptables": false, "storage-driver": '
              f'"vfs", "exec-opts": ["native.cgroupdriver={driver}"]}}')
    sh(guest, "systemctl reset-failed; systemctl restart containerd docker")


def test_docker_and_ctr(guest, tracectl):
    prepare(guest)
    start_docker(guest, "systemd")
    sh(guest, "docker import image.tar shop/tiny:1")
    guest.tracectl("start", "web", "--ring", "4M", "--container", "web")

    web = sh(guest, f"docker {RUN} -d --name web shop/tiny:1 {NAP}")
    pid = sh(guest, "docker inspect -f '{{.State.Pid}}' web")
    for session in "flight", "web":
        first = guest.wait_for(lambda: threads(guest, tracectl, session, "--pid", pid).get("sh"))
        assert (first["container"], first["container_pid"]) == ("web", 1)
    found = named(guest, tracectl, web[:12])
    assert (found["container"], found["image"], found["unit"]) == (
        "web", "shop/tiny:1", f"docker-{web}.scope")

    sh(guest, f"docker rm -f web; docker {RUN} --rm --name brief shop/tiny:1 true")
    assert named(guest, tracectl, "brief", "true")["image"] == "shop/tiny:1"

    start_docker(guest, "cgroupfs")
    web = sh(guest, f"docker {RUN} -d --name web shop/tiny:1 {NAP}")
    assert named(guest, tracectl, web, session="web")["unit"] is None
    sh(guest, f"docker {RUN} -d --name limited --cpus 0.1 shop/tiny:1 sh -c 'while :; do :; done'")
    [row, *_] = guest.wait_for(lambda: rows_of(guest, container="limited", mechanism="throttled"),
                               "the container's row", timeout=SLOW_S)
    assert row["runtime"] == "docker" and "its --cpus 0.1" in row["summary"]
    guest.tracectl("snapshot", "flight", "--last", "10s", "-o", "why.pftrace")
    sh(guest, "docker rm -f web limited")
    why = tracectl.json("why", guest.fetch("why.pftrace"), "--container", "limited")
    assert "(docker update --cpus) of container limited" in why["advice"]

    sh(guest, f"ctr run -d --env PATH=/bin --rootfs /scratch/root my-job {NAP}")
    assert named(guest, tracectl, "my-job")["container"] == "my-job"
    sh(guest, "ctr run --rm --runc-systemd-cgroup --cgroup system.slice:ctr:once "
              "--rootfs /scratch/root once /bin/true")
    assert named(guest, tracectl, "once", "true")["unit"] == "ctr-once.scope"

    used = guest.wait_for(lambda: next(
        (row for row in usage_rows(guest) if row["container"] == "limited"), None), timeout=SLOW_S)
    assert used["image"] == "shop/tiny:1" and used["waiting_ns"] > used["running_ns"] > 0


def test_podman_with_and_without_root(guest, tracectl):
    prepare(guest)
    run = f"{RUN} --ulimit host"
    sh(guest, "podman import image.tar shop/tiny:1")
    web = sh(guest, f"podman {run} -d --name web shop/tiny:1 {NAP}")
    found = named(guest, tracectl, "web")
    assert found["container_id"] == web and found["image"].endswith("shop/tiny:1")
    sh(guest, f"podman --cgroup-manager cgroupfs {run} --rm --name brief shop/tiny:1 true")
    assert named(guest, tracectl, "brief", "true")["unit"] is None

    # With no ids but its own, the user needs no setuid helpers.
    uid = sh(guest, "useradd -m -K SUB_UID_COUNT=0 -K SUB_GID_COUNT=0 alice; id -u alice")
    units = "/etc/systemd/user"
    guest.put(f"{units}/dbus.socket", "[Socket]\nListenStream=%t/bus\n")
    guest.put(f"{units}/dbus.service", "[Service]\nExecStart=/usr/bin/dbus-daemon --session "
              "--address=systemd: --nofork --nopidfile --systemd-activation\n")
    sh(guest, "mkdir -p /run/systemd/system/user@.service.d; "
              "printf '[Service]\\nEnvironment=XDG_RUNTIME_DIR=/run/user/%%i\\n' >$_/run.conf; "
              f"systemctl daemon-reload; systemctl start user@{uid}")
    env = {"XDG_RUNTIME_DIR": f"/run/user/{uid}", "HOME": "/home/alice",
           "DBUS_SESSION_BUS_ADDRESS": f"unix:path=/run/user/{uid}/bus"}
    sh(guest, "systemctl --user start dbus.socket; podman import image.tar mine:1; "
              f"podman {run} -d --name private mine:1 {NAP}",
       user="alice", env=env)
    found = named(guest, tracectl, "private")
    assert found["unit"] == f"user@{uid}.service" and found["image"].endswith("mine:1")
