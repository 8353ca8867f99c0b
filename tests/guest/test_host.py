"""tracectl --host, against an sshd that the test starts on the guest's loopback."""

import signal

import pytest

SSHD = """
ssh-keygen -q -t ed25519 -N '' -f host_key
ssh-keygen -q -t ed25519 -N '' -f user_key
mkdir -p /run/sshd bin
cat > ssh_config <<END
Host far
    HostName 127.0.0.1
    Port 2222
    User member
    IdentityFile /scratch/user_key
    UserKnownHostsFile /scratch/known_hosts
    KexAlgorithms curve25519-sha256
    ControlPath /scratch/shared
Host down
    HostName 127.0.0.1
    Port 2223
END
echo "[127.0.0.1]:2222 $(cat host_key.pub)" > known_hosts
printf '#!/bin/sh\\nexec /usr/bin/ssh -F /scratch/ssh_config "$@"\\n' > bin/ssh
chmod +x bin/ssh
exec /usr/sbin/sshd -D -e -f /dev/null -h /scratch/host_key -o ListenAddress=127.0.0.1:2222 \\
    -o AuthorizedKeysFile=/scratch/user_key.pub -o StrictModes=no -o UsePAM=yes
"""
NEAR = {"cwd": "/scratch/near", "env": {"PATH": "/scratch/bin:/usr/local/bin:/usr/bin:/bin"}}


@pytest.mark.guest(kernels=["6.1"])
def test_commands_run_far_away_and_traces_arrive_here(guest, tracectl):
    def far(*arguments, **options):
        return guest.tracectl("--host", "far", *arguments, **NEAR, **options)

    def is_whole(name):
        info = tracectl.json("info", guest.fetch(f"near/{name}"))
        return info["events"] > 0 and not info["truncated"]

    sshd = guest.spawn(SSHD)
    guest.run("mkdir near; echo precious > near/old")
    guest.start_daemon(sessions={"flight": "[Session]\n"})
    guest.wait_for(lambda: "listening" in sshd.output().stderr, "sshd")
    # One connection for all, since each handshake takes an emulated guest seconds.
    guest.spawn(["/scratch/bin/ssh", "-MN", "far"])
    guest.wait_for("test -S shared")

    assert [session["name"] for session in far("status", "--json").json()["sessions"]] == ["flight"]
    assert far("snapshot", "--from", "-1s", "-o", "now", "--json").json()["events"] > 0
    assert is_whole("now")

    words = ["a b", "it's", "$(touch injected)", "; false", "*", ""]
    result = far("record", "--only", "-o", "command", "--", "sh", "-c",
                 'id -un; printf "<%s>" "$@"; exit 5', "-", *words, check=False)
    assert result.returncode == 5, result.stderr
    assert "member\n" + "".join(f"<{word}>" for word in words) in result.stderr
    assert is_whole("command")

    recording = guest.spawn(["tracectl", "record", "--host", "far", "-o", "interrupted"], **NEAR)
    guest.wait_for(lambda: "Ctrl-C" in recording.output().stderr, "the far recording")
    recording.send_signal(signal.SIGINT, group=True)
    assert "Saved interrupted" in recording.wait().stdout
    assert is_whole("interrupted")

    guest.tracectl("start", "brief", "--ring", "1M", user="member")
    guest.tracectl("stop", "brief", user="member")
    [saved] = far("list", "brief", "--json").json()["traces"]
    far("fetch", saved["id"], "-o", "fetched")
    assert guest.get("near/fetched") == guest.get(saved["path"])

    for host, words in ("far", "absent"), ("down", "the ssh connection to down failed"):
        result = guest.tracectl("--host", host, "snapshot", "absent", "-o", "old", check=False,
                                **NEAR)
        assert result.returncode == 1 and words in result.stderr
    assert guest.read("near/old") == "precious\n"
