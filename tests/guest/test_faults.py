"""What e2e/test_faults.py does, for probes, which the kernel keeps for the whole machine."""

import signal

import pytest


OFF, ARMED, LEARNING = 0, 1, 2


class Faulty:
    def __init__(self, guest):
        self.guest = guest
        board = guest.put("board", bytes(32))
        guest.run("mkdir state")
        program = guest.put("tracedd-faults", guest.build.make("tests/faults/tracedd-faults"))
        self.daemon = guest.spawn([program, "--socket", "socket", "--state-dir", "state",
                                   "--config", guest.put("tracedd.conf", "[Daemon]\n")],
                                  env={"TRACEDD_FAULTS": board})
        guest.wait_for("tracectl --socket socket status")
        self.options = ["--preset", "none", "--buffer-per-cpu", "16K", "-p", self.daemon.pid]
        # With two users of each tracepoint, a third comes and goes without the kernel patching
        # its code, which is slow under emulation and not always survived.
        for name in "first", "second":
            self.run(OFF, "start", name, *self.options)[0].check()
        self.lasting = set(guest.instances())

    def run(self, mode, *arguments):
        """Runs tracectl. Returns its result, and whether a call of the daemon failed meanwhile."""
        self.set_mode(mode)
        result = self.guest.tracectl("--socket", "socket", *arguments, check=False)
        fired = self.guest.get("board")[0] != mode
        self.set_mode(OFF)
        assert self.daemon.poll() is None, self.daemon.output().stderr
        assert result.returncode == 0 or (result.returncode == 1 and result.stderr), result
        return result, fired

    def set_mode(self, mode):
        # In place, since the daemon has the file mapped.
        self.guest.run(["sh", "-c", rf"printf '\{mode}' 1<>board"])

    def leftovers(self):
        probes = self.guest.read("/sys/kernel/tracing/dynamic_events").splitlines()
        return {*probes, *self.guest.instances()} - self.lasting

    def descriptors(self):
        return len(self.guest.glob(f"/proc/{self.daemon.pid}/fd/*"))


@pytest.mark.slow
@pytest.mark.guest(kernels=["6.12"])
def test_no_failure_leaves_a_probe_or_an_instance(guest):
    faulty = Faulty(guest)
    plain = ["start", "s", *faulty.options]
    probing = [*plain, "--uprobe", f"{guest.workload('probed')}:weigh"]
    stop = ["stop", "s", "--discard"]

    # The calls of a start without probes have all failed in the other test.
    faulty.run(LEARNING, *plain)[0].check()
    faulty.run(OFF, *stop)[0].check()
    baseline = faulty.descriptors()

    def fail_each_call(start_mode, stop_mode):
        for n_faults in range(1000):
            started, fired = faulty.run(start_mode, *probing)
            if started.returncode == 0:
                assert len(faulty.leftovers()) == 2
                stopped, fired_later = faulty.run(stop_mode, *stop)
                fired |= fired_later
                if stopped.returncode != 0:
                    faulty.run(OFF, *stop)
            guest.wait_for(lambda: not faulty.leftovers(), "the probe's removal", timeout=30)
            if not fired:
                print(f"{n_faults} calls failed in turn")
                return n_faults

    assert fail_each_call(ARMED, OFF) > 5
    assert fail_each_call(OFF, ARMED) > 5
    guest.wait_for(lambda: faulty.descriptors() <= baseline, "descriptors to be closed")
    faulty.daemon.send_signal(signal.SIGTERM)
    faulty.daemon.wait()
    assert guest.instances() == []
