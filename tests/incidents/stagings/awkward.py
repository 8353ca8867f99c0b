"""Stalls behind convoys, chains, retries and thin traffic, and health that looks like a stall."""

import time

from .. import equipment
from ..catalog import control, staging
from ..equipment import FAR, FAR_AWAY
from .peers import POLLING
from .processor import expect_throttling

NAPPING = "serve(('127.0.0.1', %d), lambda: time.sleep(2.5) if cued() else compute(0.002))"
# Sends requests to a port, and none for three seconds after the cue.
LULL = r"""
    peer = dial(("127.0.0.1", %d))
    loop(lambda: ask(peer, b"%s\r\n"), wait=lambda pause: time.sleep(3 if cued() else pause))"""


def mid_lull(s):
    s.steady()
    s.cue()
    at = time.time() + 1.6
    s.hold(4.5)
    return at


@staging("reply", "quoting", culprit="rates")
def awkward_thin_traffic(s):
    """A request comes each second and gets a thread and a connection. The backend sleeps once."""
    s.python("rates", NAPPING % 7101)
    s.python("quoting", r"""
        def call():
            peer = dial(("127.0.0.1", 7101))
            peer.settimeout(10)
            ask(peer, b"rate\n")
            peer.close()
        dial(("127.0.0.1", 7101)).close()
        ready()
        while True:
            spawn(timed, call, time.time())
            time.sleep(1)""")
    s.steady()
    s.cue()
    s.expect_stack("do_sys_poll")


@control("intake")
def awkward_healthy_lull(s):
    """Steady traffic into a pool fed by a queue pauses for three seconds, and resumes."""
    s.python("intake", """
        jobs, results = _queue.SimpleQueue(), _queue.SimpleQueue()
        def work():
            while jobs.get():
                results.put(compute(0.002))
        for _ in range(3):
            spawn(work)
        serve(("127.0.0.1", 7102), lambda: (jobs.put(True), results.get()))""")
    s.python("shoppers", LULL % (7102, "buy"))
    return mid_lull(s)


@staging("file-lock", "hooks", culprit="backup")
def awkward_script_for_each_request(s):
    """Each request runs a script, whose flock(1) waits for a lock that a backup holds."""
    s.python("hooks", "loop(lambda: os.system('flock repo.lock true; true'), 0.3)")
    s.python("backup", """
        import fcntl
        def copy():
            with open("repo.lock") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                repeat(lambda: (compute(0.01), time.sleep(0.1)), 2.6)
        on_cue("copy", copy)
        ready()
        idle()""")
    s.steady()
    s.cue()
    s.expect_stack("locks_lock_inode_wait")


@staging("reply", "locator", culprit="names")
def awkward_udp_retries(s):
    """A UDP query is sent again every 0.4 s, while the local server that answers it computes."""
    s.python("names", """
        server = _socket.socket(type=_socket.SOCK_DGRAM)
        server.bind(("127.0.0.1", 7103))
        ready()
        while True:
            query, client = server.recvfrom(512)
            if cued():
                repeat(lambda: compute(0.01), 2.5)
            server.sendto(query, client)""")
    s.ready()
    s.python("locator", """
        def look_up():
            peer = _socket.socket(type=_socket.SOCK_DGRAM)
            peer.connect(("127.0.0.1", 7103))
            peer.settimeout(0.4)
            while True:
                try:
                    peer.send(b"where")
                    peer.recv(512)
                    return peer.close()
                except TimeoutError:
                    print("retry 1", flush=True)
        loop(look_up, 0.2)""")
    s.steady()
    s.expect_rise(f"{s.folder}/log", r"retry (1)", 3)
    s.cue()


@control("mailroom")
def awkward_healthy_empty_queue(s):
    """A worker takes jobs from redis with BLPOP, and none comes for three seconds."""
    equipment.redis(s, "jobs")
    s.python("mailroom", r"""
        peer = dial("redis.sock")
        ready()
        while ask(peer, b"BLPOP mail 0\r\n"):
            timed(lambda: compute(0.002), time.time())""")
    s.ready()
    s.python("composer", LULL % (6379, "RPUSH mail x"))
    return mid_lull(s)


@staging("pipe", "signin", culprit="logd")
def awkward_logging_convoy(s):
    """A pool queues for its log's lock, whose holder sends to a full syslog datagram socket."""
    s.python("logd", """
        server = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
        server.bind("dev-log")
        ready()
        while server.recv(65536):
            if cued():
                time.sleep(3)""")
    s.ready()
    s.python("signin", """
        log, lock = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM), _thread.allocate_lock()
        log.connect("dev-log")
        def handle():
            for _ in range(4):
                with lock:
                    log.send(bytes(8000))
        pool(handle, 5)""")
    s.steady()
    s.cue()
    s.expect_stack("sock_alloc_send_pskb|unix_wait_for_peer")


@staging("reply", "www", culprit="warehouse")
def awkward_three_tiers(s):
    """nginx waits for a Python application, which waits for a long query in PostgreSQL."""
    equipment.postgres(s, "warehouse")
    s.python("app", """
        sql = postgres()
        slow = ("do 'begin while clock_timestamp() < now() + interval ''%s s'' "
                "loop end loop; end'")
        sql(slow % 0)
        serve(("127.0.0.1", 7104), lambda: sql(slow % 2.5 if cued() else "select 1"))""")
    equipment.nginx(s, "www", "proxy_pass http://127.0.0.1:7104")
    s.ready()
    s.client("browser", "loop(lambda: http_get(8080), 0.3)")
    s.steady()
    s.expect_cpu_time("warehouse")
    s.cue()
    s.expect_stack(POLLING)


@control("agent")
def awkward_healthy_long_poll(s):
    """One thread of a working service always waits 2.5 s for the answer to a long poll."""
    s.python("registry", "serve(('127.0.0.1', 7105), lambda: time.sleep(2.5))")
    s.ready()
    s.python("agent", r"""
        def watch():
            peer = dial(("127.0.0.1", 7105))
            while ask(peer, b"watch\n"):
                compute(0.002)
        spawn(watch)
        pool(lambda: compute(0.002))""")
    s.steady()
    time.sleep(6)
    return time.time() - 2


@staging("stopped", "forms", culprit="profiler")
def awkward_fork_convoy(s):
    """A process for each request queues for a file lock, whose holder has been stopped."""
    s.python("forms", """
        import _signal, fcntl
        _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)
        ready()
        while True:
            if not os.fork():
                timed(lambda: fcntl.lockf(os.open("state", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX),
                      time.time())
                os._exit(0)
            time.sleep(0.4)""")
    s.python("sweeper", """
        import fcntl
        def sweep():
            with open("state", "w") as state:
                fcntl.lockf(state, fcntl.LOCK_EX)
                open("sweeping", "w").close()
                compute(0.08)
        on_cue("sweep", sweep)
        ready()
        idle()""")
    s.ready()
    pid = s.pid("sweeper")
    s.undo(f"kill -CONT {pid}")
    s.python("profiler", f"""
        ready()
        while not os.access("sweeping", os.F_OK):
            time.sleep(0.02)
        os.kill({pid}, 19)
        time.sleep(2.8)
        os.kill({pid}, 18)
        idle()""")
    s.steady()
    s.cue()
    s.expect_stack("fcntl_setlk", threads=2)


@staging("reply", "feed", culprit="ranking")
def awkward_asyncio_await(s):
    """An asyncio service awaits a backend that sleeps, while a timer keeps its loop turning."""
    s.python("ranking", NAPPING % 7106)
    s.ready()
    s.python("feed", r"""
        import asyncio
        async def tick():
            while True:
                await asyncio.sleep(0.5)
        async def main():
            ticker = asyncio.create_task(tick())
            reader, writer = await asyncio.open_connection("127.0.0.1", 7106)
            ready()
            while True:
                began = time.time()
                writer.write(b"rank\n")
                await asyncio.wait_for(reader.readline(), 10)
                timed(int, began)
                await asyncio.sleep(0.1)
        asyncio.run(main())""")
    s.steady()
    s.cue()
    s.expect_stack("nanosleep", "ranking")


@control("portal")
def awkward_healthy_cron_child(s):
    """A thread of a working service runs a two-second script again and again, and waits for it."""
    s.python("portal", """
        def chores():
            while True:
                os.system("sleep 2; true")
                time.sleep(0.7)
        spawn(chores)
        pool(lambda: compute(0.002))""")
    s.steady()
    time.sleep(5)
    return time.time() - 2


@staging("throttled", "claims", culprit="reconcile")
def awkward_throttled_holder(s):
    """A Java service waits for a file lock, whose holder is held back by its own quota."""
    s.java("claims", "journal", 1, "-XX:+UseSerialGC")
    s.python("reconcile", """
        import fcntl
        def check():
            with open("journal", "a") as journal:
                fcntl.lockf(journal, fcntl.LOCK_EX)
                compute(0.25)
        on_cue("check", check)
        ready()
        idle()""", CPUQuota="200%")
    s.steady()
    expect_throttling(s, s.cgroup("reconcile"))
    s.write(f"{s.cgroup('reconcile')}/cpu.max", "10000 100000")
    s.cue()
    s.expect_stack("fcntl_setlk")


@staging("network", "webcalls")
def awkward_connect_retries(s):
    """Connections to a far host time out after 0.3 s, and are tried again on new sockets."""
    s.need(equipment.far_host)
    s.c("partner", f"serve conn {FAR}:7107", **FAR_AWAY)
    s.ready()
    s.python("webcalls", rf"""
        def call():
            while True:
                peer = _socket.socket()
                peer.settimeout(0.3)
                try:
                    peer.connect(("{FAR}", 7107))
                    return
                except TimeoutError:
                    print("retry 1", flush=True)
                finally:
                    peer.close()
        loop(call, 0.2)""")
    s.steady()
    s.expect_rise(f"{s.folder}/log", r"retry (1)", 4)
    s.cue()
    equipment.lose_packets(s, True)
    time.sleep(2)
    equipment.lose_packets(s, False)


@control("dropbox")
def awkward_healthy_slow_client(s):
    """One client of a threaded server stops for three seconds in the middle of its upload."""
    s.python("dropbox", r"""
        def talk(peer):
            peer.settimeout(30)
            while part := peer.recv(65536):
                if part.endswith(b"\n"):
                    timed(lambda: peer.send(b"ok\n"), time.time())
        listener = listen(("127.0.0.1", 7108))
        ready()
        while True:
            spawn(talk, accept(listener))""")
    s.python("phone", r"""
        peer = dial(("127.0.0.1", 7108))
        def upload():
            peer.send(bytes(500))
            time.sleep(3 if cued() else 0.02)
            ask(peer, b"end\n")
        loop(upload)""")
    s.python("laptop", r"peer = dial(('127.0.0.1', 7108)); loop(lambda: ask(peer, b'a\n'), 0.3)")
    return mid_lull(s)


@staging("lock", "tickets", culprit="tickets")
def awkward_postgres_migration(s):
    """Three PostgreSQL sessions queue behind a migration that computes under a table lock."""
    equipment.postgres(s, "tickets")
    s.client("boxoffice", """
        admin, sessions = postgres(), _queue.SimpleQueue()
        admin("create table if not exists seats as select 0 as n")
        migrate = ("do 'begin lock seats; while clock_timestamp() < now() + interval ''%s s'' "
                   "loop end loop; end'")
        admin(migrate % 0)
        for _ in range(3):
            sessions.put(sql := postgres())
            sql("set log_lock_waits = on; select * from seats")
        def handle():
            (sql := sessions.get())("select * from seats")
            sessions.put(sql)
        on_cue("migrate", lambda: admin(migrate % 2.5))
        pool(handle)""")
    s.steady()
    s.expect_rise(f"{s.folder}/log", r"acquired AccessShareLock .* after ([\d.]+) ms", 3000)
    s.cue()


@staging("pipe", "cdn", culprit="logtail")
def awkward_nginx_log_pipe(s):
    """nginx writes its access log to a FIFO, whose reader sleeps."""
    s.sh("mkfifo access")
    s.python("logtail", """
        import fcntl
        fifo = os.open("access", os.O_RDWR)
        fcntl.fcntl(fifo, fcntl.F_SETPIPE_SZ, 4096)
        ready()
        while os.read(fifo, 65536):
            if cued():
                time.sleep(2.8)""")
    s.ready()
    equipment.nginx(s, "cdn", "return 200 ok", f"{s.folder}/access")
    s.client("readers", r"""
        def get():
            peer = dial(("127.0.0.1", 8080))
            peer.sendall(b"GET /" + b"a" * 3000 + b" HTTP/1.0\r\n\r\n")
            while peer.recv(4096):
                pass
            peer.close()
        loop(get, 0.1)""")
    s.steady()
    s.cue()
    s.expect_stack("pipe_write")


@control("gate")
def awkward_healthy_reload(s):
    """nginx is reloaded under traffic, and an old worker lingers for a silent client."""
    equipment.nginx(s, "gate", "return 200 ok")
    s.python("lurker", """
        peer = dial(("127.0.0.1", 8080))
        peer.send(b"GET / HT")
        on_cue("lurker", lambda: (time.sleep(3), peer.close()))
        ready()
        idle()""")
    s.client("crowd", "loop(lambda: http_get(8080), 0.1)")
    s.steady()
    s.cue()
    s.guest.systemctl("kill", "--kill-whom=main", "-sHUP", "gate")
    at = time.time() + 0.8
    s.hold(4)
    return at


@staging("lock", "prefork", culprit="prefork", comm="refresh")
def awkward_timed_lock_retries(s):
    """Forked workers try a shared lock for 0.25 s at a time, while its holder computes."""
    s.python("prefork", """
        from _multiprocessing import SemLock
        lock = SemLock(1, 1, 1, "/prefork", True)
        def handle():
            while not lock.acquire(True, 0.25):
                print("retry 1", flush=True)
            lock.release()
        def refresh():
            with lock:
                repeat(lambda: compute(0.01), 2.5)
        for _ in range(3):
            if not os.fork():
                loop(handle, 0.15)
        on_cue("refresh", refresh)
        os.wait()""")
    s.steady()
    s.expect_rise(f"{s.folder}/log", r"retry (1)", 12)
    s.cue()


@staging("reply", "newcomer", culprit="secrets")
def awkward_just_started(s):
    """The third request of a service that has just started waits for a backend that sleeps."""
    s.python("secrets", """
        count = iter(range(10 ** 9))
        serve("secrets.sock", lambda: time.sleep(3 if next(count) == 2 else 0))""")
    s.ready()
    s.python("newcomer", r"peer = dial('secrets.sock'); loop(lambda: ask(peer, b'key\n'))")
    s.ready()
    s.wait(s.requests, "the first request")
    s.cue()
    s.expect_stack("unix_stream_(?:read_generic|data_wait)")


@control("thumbnailer")
def awkward_healthy_bursts(s):
    """Sixteen idle workers get bursts of short jobs twice a second, and then none for three."""
    s.python("thumbnailer", """
        jobs = _queue.SimpleQueue()
        def work():
            while due := jobs.get():
                timed(lambda: compute(0.001), due)
        for _ in range(16):
            spawn(work)
        listener = listen("jobs.sock")
        ready()
        peer = accept(listener)
        while peer.recv(1):
            jobs.put(time.time())""")
    s.python("albums", """
        peer = dial("jobs.sock")
        ready()
        while True:
            for _ in range(20):
                peer.send(b"j")
                time.sleep(0.01)
            time.sleep(3 if cued() else 0.5)""")
    return mid_lull(s)


@staging("fs-frozen", "carts", culprit="imager")
def awkward_redis_frozen_log(s):
    """A pool shares one connection to redis, whose append-only file is on a frozen volume."""
    mount = s.need(equipment.volume)
    s.unit("cartstore", "redis-server", "--bind", "127.0.0.1", "--save", "", "--dir", mount,
           "--appendonly", "yes", "--appendfsync", "no", "--loglevel", "warning")
    s.python("carts", r"""
        connections = _queue.SimpleQueue()
        connections.put(dial(("127.0.0.1", 6379)))
        def handle():
            ask(peer := connections.get(), b"INCR n\r\n")
            connections.put(peer)
        pool(handle, 4)""")
    s.steady()
    s.undo(f"fsfreeze -u {mount}")
    s.cue()
    s.unit("imager", "sh", "-c", f"fsfreeze -f {mount}; sleep 2.2; fsfreeze -u {mount}")
    s.expect_stack("percpu_rwsem_wait", "cartstore")


@staging("running", "search")
def awkward_sqlite_scan(s):
    """One request of a server with a thread for each connection runs a long SQLite query."""
    s.python("search", """
        import _sqlite3
        def handle():
            end = time.time() + (2.5 if cued() else 0)
            db = _sqlite3.connect(":memory:")
            db.set_progress_handler(lambda: time.time() > end, 100000)
            try:
                db.execute("with recursive c(n) as (select 1 union all select n + 1 from c "
                           "limit ?) select sum(n) from c", (-1 if end > time.time() else 5,))
            except _sqlite3.OperationalError:
                pass  # interrupted
        serve(("127.0.0.1", 7109), handle)""")
    s.python("seekers", "loop(lambda: http_get(7109), 0.4)")
    s.steady()
    s.expect_cpu_time()
    s.cue()


@staging("cpu", "lookup", culprit="nightly")
def awkward_short_lived_hogs(s):
    """A build's many short processes keep the CPU from a thread that a request has just started."""
    s.python("lookup",
             "serve(('127.0.0.1', 7110), lambda: compute(0.15 if cued() else 0.002))",
             CPUAffinity=1, CPUWeight=10)
    s.python("callers", "loop(lambda: http_get(7110), 0.1)", CPUAffinity=0)
    s.python("nightly", """
        def job():
            if not (pid := os.fork()):
                compute(0.08)
                os._exit(0)
            os.waitpid(pid, 0)
        ready()
        while not os.access("cue", os.F_OK):
            time.sleep(0.02)
        for _ in range(3):
            if not os.fork():
                repeat(job, 2.4)
                os._exit(0)
        idle()""", CPUAffinity=1, CPUWeight=1000)
    s.steady()
    s.expect_rise(f"{s.cgroup('lookup')}/cpu.pressure", r"^some .* total=(\d+)", 1e6)
    s.cue()
