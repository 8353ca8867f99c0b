"""Stalls of a process that was stopped, waits for its child, or chose to sleep."""

from .. import equipment
from ..catalog import staging

PINGS = r"peer = dial(('127.0.0.1', %d)); loop(lambda: ask(peer, b'PING\r\n'))"


def suspend(s, unit, by):
    pid = s.pid(unit)
    s.undo(f"kill -CONT {pid}")
    s.cue()
    s.unit(by, "sh", "-c", f"kill -STOP {pid}; sleep 2.1; kill -CONT {pid}")
    s.expect_stack("do_signal_stop", unit)


@staging("stopped", "counters", culprit="limiter")
def stopped_by_signal(s):
    """A script sends redis SIGSTOP, and later SIGCONT."""
    equipment.redis(s, "counters")
    s.client("clicks", PINGS % 6379)
    s.steady()
    suspend(s, "counters", by="limiter")


@staging("stopped", "tokens", culprit="migrator")
def stopped_by_freezer(s):
    """Another unit freezes the cgroup of a Go service."""
    s.go("tokens", "compute", 1)
    switch = f"{s.cgroup('tokens')}/cgroup.freeze"
    s.undo(f"echo 0 >{switch}")
    s.steady()
    s.cue()
    s.unit("migrator", "sh", "-c", f"echo 1 >{switch}; sleep 2.1; echo 0 >{switch}")
    s.expect_stack("do_freezer_trap|get_signal")


@staging("stopped", "matcher", culprit="dumper")
def stopped_by_debugger(s):
    """A debugger attaches to a C event loop."""
    s.c("matcher", "events matcher: compute 2")
    s.ready()
    s.c("dumper", f"cued gcore: inspect pid={s.pid('matcher')} 2000")
    s.steady()
    s.cue()
    s.expect_stack("ptrace_stop")


@staging("stopped", "balancer", culprit="operator")
def stopped_behind_haproxy(s):
    """HAProxy waits for a C backend that a script has stopped."""
    s.c("kv", "serve conn 127.0.0.1:7008: compute 1")
    s.ready()
    equipment.haproxy(s, "balancer", 7008)
    s.client("mobile", PINGS % 8081)
    s.steady()
    suspend(s, "kv", by="operator")


@staging("child", "deployer", culprit="deployer", comm="sleep")
def child_asleep(s):
    """A thread of a C pool waits for a child that sleeps."""
    s.c("deployer", "pool hook 2: compute 2; @run_sleep 2000")
    s.steady()
    s.cue()
    s.expect_stack("do_wait")


@staging("child", "documents", culprit="documents", comm="sh")
def child_computing(s):
    """A Go service waits for a shell that computes."""
    s.go("documents", "exec", "trap exit ALRM; (sleep 2; kill -ALRM $$) & while :; do :; done")
    s.steady()
    s.expect_cpu_time()
    s.cue()
    s.expect_stack("do_wait")


@staging("timer", "syncer")
def timer_back_off(s):
    """A C event loop retries in line, with ever longer sleeps."""
    s.c("syncer", "events syncer: compute 2; @back_off missing 1900")
    s.steady()
    s.cue()
    s.expect_stack("hrtimer_nanosleep")


@staging("timer", "signup")
def timer_in_handler(s):
    """The handler of a threaded Python server sleeps."""
    s.python("signup",
             "serve('signup.sock', lambda: time.sleep(STALL_S) if cued() else compute(0.002))")
    s.ready()
    s.c("forms", "chore form 50: ask signup.sock")
    s.steady()
    s.cue()
    s.expect_stack("hrtimer_nanosleep")
