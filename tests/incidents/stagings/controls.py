"""Healthy services. Each returns the moment to ask about."""

import time

from .. import equipment
from ..catalog import control
from .storage import ORDERS


def carry_on(s):
    s.steady()
    time.sleep(2)
    return time.time() - 1.5


@control("standby")
def healthy_idle_redis(s):
    """redis has a client that asks once, and then only stays connected."""
    equipment.redis(s, "standby")
    s.client("replica", r"""
        peer = dial(("127.0.0.1", 6379))
        loop(lambda: ask(peer, b"PING\r\n"), 3600)""")
    s.ready()
    time.sleep(5)
    return time.time() - 2


@control("admin")
def healthy_health_checks(s):
    """A threaded Python server has no work but a health check every two seconds."""
    s.python("admin", "serve(('127.0.0.1', 7010), lambda: compute(0.002))")
    s.ready()
    s.c("prober", "chore probe 2000: dial 127.0.0.1:7010")
    return carry_on(s)


@control("chat")
def healthy_quiet_connections(s):
    """A C server has a thread for each connection. One client is busy, and two seldom speak."""
    s.c("chat", "serve conn 127.0.0.1:7011: compute 2")
    s.ready()
    s.c("people", *(f"chore person {pause}: ask 127.0.0.1:7011" for pause in (50, 1900, 3700)))
    return carry_on(s)


@control("hashing")
def healthy_busy_pool(s):
    """A C pool with a shared mutex uses half a CPU."""
    s.c("hashing", "pool hash 4: compute 16; lock_table; compute 4; unlock_table")
    return carry_on(s)


@control("cruncher")
def healthy_always_computing(s):
    """A C worker takes one job after another, and hardly sleeps."""
    s.c("cruncher", "loop crunch 0: compute 30")
    return carry_on(s)


@control("edge")
def healthy_busy_nginx(s):
    """nginx passes a steady stream of requests to a Go backend."""
    s.go("origin", "compute", 1, "127.0.0.1:7012")
    equipment.nginx(s, "edge", "proxy_pass http://127.0.0.1:7012")
    s.ready()
    s.client("visitors", "loop(lambda: http_get(8080), 0.03)")
    return carry_on(s)


@control("shop")
def healthy_postgres(s):
    """PostgreSQL commits a dozen rows a second."""
    equipment.postgres(s, "shop")
    s.client("orders", ORDERS)
    return carry_on(s)


@control("offers")
def healthy_java(s):
    """A Java pool has more threads than work."""
    s.java("offers", "compute", 6, "-XX:+UseG1GC", "-Xmx64m")
    return carry_on(s)


@control("rollup")
def healthy_periodic_job(s):
    """A C service wakes every one and a half seconds to compute, write and sync."""
    s.c("rollup", "loop rollup 1500: compute 40; append /var/tmp/rollup 4096; commit")
    return carry_on(s)


@control("poller")
def healthy_periodic_go(s):
    """A Go server is asked for its metrics every two seconds."""
    s.go("poller", "compute", 1, "127.0.0.1:7013")
    s.python("scraper", "loop(lambda: http_get(7013), 2)")
    return carry_on(s)


@control("frontend")
def healthy_restart(s):
    """A C pool is restarted."""
    s.c("frontend", "pool front 3: compute 2")
    s.steady()
    before = time.time()
    s.guest.systemctl("restart", "frontend")
    at = (before + time.time()) / 2
    time.sleep(2)
    return at
