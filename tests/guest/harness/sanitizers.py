"""Runs a build with -Db_sanitize=address,undefined as a guest's service."""

from pathlib import Path

from lib.process import run

FOLDER = "/var/sanitizers"
ENVIRONMENT = {
    "ASAN_OPTIONS": f"abort_on_error=1:log_path={FOLDER}/asan",
    "UBSAN_OPTIONS": f"halt_on_error=1:abort_on_error=1:print_stacktrace=1:log_path={FOLDER}/ubsan",
}


def prepare(guest):
    for name in "libasan.so.8", "libubsan.so.1":
        library = Path(run("cc", f"-print-file-name={name}").stdout.strip())
        guest.put(f"/usr/lib/x86_64-linux-gnu/{name}", library)
    settings = "".join(f"Environment={name}={value}\n" for name, value in ENVIRONMENT.items())
    # The search for leaks stops the other threads with ptrace. Emulated and instrumented on a busy
    # host, starting can outlast the unit's deadlines.
    guest.put("/usr/lib/systemd/system/tracedd.service.d/sanitizers.conf",
              f"[Service]\nReadWritePaths={FOLDER}\nSystemCallFilter=ptrace\n"
              f"WatchdogSec=0\nTimeoutSec=infinity\n{settings}")
    guest.run(["mkdir", "-m", "1777", FOLDER], cwd="/")


def findings(guest):
    """Stops the service, since leaks show at its exit, and returns the reports so far."""
    guest.systemctl("stop", "tracedd")
    return "".join(guest.read(path) for path in guest.glob(f"{FOLDER}/*"))
