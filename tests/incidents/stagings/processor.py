"""Stalls for want of a CPU, and on one."""

from .. import equipment
from ..catalog import staging


def expect_run_queue_wait(s):
    s.expect_rise(f"/proc/{s.pid(s.victim)}/task/*/schedstat", r"^\d+ (\d+)", 1e9)


def expect_throttling(s, cgroup):
    s.expect_rise(f"{cgroup}/cpu.stat", r"throttled_usec (\d+)", 1e6)


@staging("cpu", "quotes", culprit="mixer")
def cpu_realtime_hog(s):
    """A real-time thread takes the CPU that a C event loop is pinned to."""
    s.c("quotes", "events reactor: compute 2; @compute 130", CPUAffinity=1)
    s.c("mixer", "cued dsp: compute_until 2400", CPUAffinity=1, CPUSchedulingPolicy="fifo",
        CPUSchedulingPriority=10)
    s.steady()
    expect_run_queue_wait(s)
    s.cue()


@staging("cpu", "invoices", culprit="compile")
def cpu_heavier_unit(s):
    """Four threads of a unit with far more weight share a Python service's CPU."""
    s.python("invoices", "loop(lambda: compute(0.15 if cued() else 0.002))", CPUAffinity=0,
             CPUWeight=20)
    s.c("compile", "cued cc1 4: compute_until 2200", CPUAffinity=0, CPUWeight=1000)
    s.steady()
    expect_run_queue_wait(s)
    s.cue()


@staging("cpu", "routes", culprit="render")
def cpu_both_taken(s):
    """Real-time threads take both CPUs from a Go service that is free to migrate."""
    s.go("routes", "compute", 200)
    s.c("render", "cued tile 2: pause_for 60; compute_until 2200", CPUSchedulingPolicy="rr",
        CPUSchedulingPriority=5)
    s.steady()
    expect_run_queue_wait(s)
    s.cue()


@staging("throttled", "ranker")
def throttled_own_quota(s):
    """A Go service with a tenth of a CPU gets a request that needs 230 ms of it."""
    s.go("ranker", "compute", 230, CPUQuota="200%")
    s.steady()
    expect_throttling(s, s.cgroup("ranker"))
    s.cue()
    s.write(f"{s.cgroup('ranker')}/cpu.max", "10000 100000")
    s.hold(2.8)
    s.write(f"{s.cgroup('ranker')}/cpu.max", "max")


@staging("throttled", "thumbs", tolerated=("resizer",))
def throttled_slice(s):
    """The quota of a C pool's slice runs out, while another unit keeps their CPU from idling."""
    tenant = "/sys/fs/cgroup/tenant.slice"
    s.c("thumbs", "pool thumb 3: compute 1; @compute 200", Slice="tenant.slice", CPUWeight=100,
        CPUAffinity=1)
    s.c("resizer", "chore resize 200: compute 2", Slice="tenant.slice")
    s.c("folding", "cued fold: compute_until 2600", CPUAffinity=1, CPUWeight=1)
    s.steady()
    expect_throttling(s, tenant)
    s.undo(f"echo max >{tenant}/cpu.max")
    s.write(f"{tenant}/cpu.max", "25000 250000")
    s.cue()
    s.hold(2.6)
    s.write(f"{tenant}/cpu.max", "max")


@staging("throttled", "frontdoor", culprit="checkout")
def throttled_behind_nginx(s):
    """nginx waits for a threaded Python backend, which its quota holds back."""
    s.python("checkout", "serve(('127.0.0.1', 7001), lambda: cued() and compute(0.3))",
             CPUQuota="200%")
    equipment.nginx(s, "frontdoor", "proxy_pass http://127.0.0.1:7001")
    s.ready()
    s.client("shopper", "loop(lambda: http_get(8080), 0.1)")
    s.steady()
    expect_throttling(s, s.cgroup("checkout"))
    s.cue()
    s.write(f"{s.cgroup('checkout')}/cpu.max", "6000 50000")
    s.hold(2.8)
    s.write(f"{s.cgroup('checkout')}/cpu.max", "max")


@staging("throttled", "sessions", culprit="cache")
def throttled_redis_backend(s):
    """A C client waits on a UNIX socket for redis, whose quota has a long period."""
    equipment.redis(s, "cache", CPUQuota="200%")
    s.wait(lambda: s.guest.glob(f"{s.folder}/redis.sock"), "redis")
    s.c("sessions", "loop lookup 20: ask redis.sock")
    s.steady()
    expect_throttling(s, s.cgroup("cache"))
    s.cue()
    s.write(f"{s.cgroup('cache')}/cpu.max", "1000 1000000")
    s.hold(2.8)
    s.write(f"{s.cgroup('cache')}/cpu.max", "max")


def costly_firewall(s, link):
    """Makes each datagram for the discard port pass 4,000 rules, on CPU 1."""
    def chain(name, rule, count):
        return f"chain {name} {{\n" + f"{rule}\n" * count + "}\n"

    s.write("rules", "table ip edge {\n" + chain("ports", "udp sport 1 drop", 20)
            + chain("hosts", "jump ports", 20) + chain("zones", "jump hosts", 10)
            + "chain input { type filter hook input priority 0\n"
            "udp dport 9 jump zones\nudp dport 9 drop\n}\n}\n")
    s.sh("nft -f rules")
    s.undo("nft delete table ip edge")
    s.setting(f"/sys/class/net/{link}/queues/rx-0/rps_cpus", 2)
    s.setting("/proc/sys/net/core/netdev_max_backlog", 400)


@staging("interrupts", "ticker", tolerated=("", "blaster"))
def interrupts_one_long_softirq(s):
    """Packets steered to a C loop's CPU keep it in one NET_RX softirq."""
    costly_firewall(s, "lo")
    s.setting("/proc/sys/net/core/dev_weight", 30000)
    s.c("ticker", "loop feed 20: compute 4", CPUAffinity=1)
    s.c("blaster", "cued blast: send_datagrams 127.0.0.1 2000", CPUAffinity=0)
    s.steady()
    # CPU 1's backlog overflows. Its softirq time is no proof: on 7.3 it may not rise.
    s.expect_rise("/sys/class/net/lo/statistics/rx_dropped", r"(\d+)", 200)
    s.cue()


@staging("interrupts", "geocoder", tolerated=("", "scanner"))
def interrupts_ksoftirqd(s):
    """A flood from another host keeps ksoftirqd, tuned to real time, on a Python service's CPU."""
    s.need(equipment.far_host)
    costly_firewall(s, "eth1")
    s.sh("chrt -f -p 5 $(pgrep -x ksoftirqd/1)")
    s.undo("chrt -o -p 0 $(pgrep -x ksoftirqd/1)")
    s.python("geocoder", "events(lambda: compute(0.2 if cued() else 0.002))", CPUAffinity=1)
    s.c("scanner", f"cued probe: send_datagrams {equipment.NEAR} 2000", CPUAffinity=0,
        **equipment.FAR_AWAY)
    s.steady()
    # What waits in CPU 1's backlog fills the sender's buffer.
    s.expect_rise(f"/proc/{s.pid('scanner')}/net/snmp", r"^Udp:(?: \d+){5} (\d+)", 200)
    s.cue()


@staging("running", "parser")
def running_event_loop(s):
    """One request keeps a C event loop computing."""
    s.c("parser", "events parser: compute 2; @compute_until 2000")
    s.steady()
    s.expect_cpu_time()
    s.cue()


@staging("running", "scores")
def running_redis_script(s):
    """A Lua script keeps redis from its clients."""
    equipment.redis(s, "scores")
    s.client("board", r'''
        peer = dial(("127.0.0.1", 6379))
        script = (b"local function now() local t = redis.call('TIME') return t[1] + t[2] / 1e6 end "
                  b"local stop = now() + 2.2 while now() < stop do for i = 1, 9999 do end end")
        slow = b"*3\r\n$4\r\nEVAL\r\n$%d\r\n%s\r\n$1\r\n0\r\n" % (len(script), script)
        loop(lambda: ask(peer, slow if cued() else b"INCR hits\r\n"))''')
    s.steady()
    s.expect_cpu_time()
    s.cue()


@staging("running", "pricing")
def running_java(s):
    """The only worker of a Java service computes, and its queue fills."""
    s.java("pricing", "compute", 1, "-XX:+UseSerialGC")
    s.steady()
    s.expect_cpu_time()
    s.cue()
