"""Stalls on pipes and sockets."""

from .. import equipment
from ..catalog import staging
from ..equipment import FAR, FAR_AWAY

POLLING = r"ep_poll|do_epoll_wait"


@staging("pipe", "webhooks", culprit="shipper")
def pipe_sleeping_reader(s):
    """A Python service logs to a pipe whose reader has gone to sleep."""
    s.sh("mkfifo lines")
    s.c("shipper", "chore ship 10: drain lines; @pause_for 2500")
    s.python("webhooks", "log = open('lines', 'wb', 0); events(lambda: log.write(bytes(16000)))")
    s.steady()
    s.cue()
    s.expect_stack("pipe_write")


@staging("pipe", "access", culprit="syslog")
def pipe_unix_socket(s):
    """A Python pool logs to a UNIX socket whose reader is computing."""
    s.python("syslog", """
        listener = listen("syslog.sock")
        ready()
        peer = accept(listener)
        while peer.recv(1 << 20):
            compute(2.5 if cued() else 0)""")
    s.python("access", "log = dial('syslog.sock'); pool(lambda: log.sendall(bytes(40000)))")
    s.steady()
    s.cue()
    s.expect_stack("sock_alloc_send_pskb")


@staging("reply", "basket", culprit="tax")
def reply_computing_backend(s):
    """A C pool waits on loopback for a C server that computes."""
    s.c("tax", "serve conn 127.0.0.1:7004: compute 2; @compute_until 2100")
    s.ready()
    s.c("basket", "pool basket 2: ask 127.0.0.1:7004")
    s.steady()
    s.expect_cpu_time("tax")
    s.cue()
    s.expect_stack("tcp_recvmsg")


@staging("reply", "ingress", culprit="maps")
def reply_behind_nginx(s):
    """nginx waits for a Go backend that computes."""
    s.go("maps", "compute", 2200, "127.0.0.1:7005")
    equipment.nginx(s, "ingress", "proxy_pass http://127.0.0.1:7005")
    s.ready()
    s.client("tourist", "loop(lambda: http_get(8080), 0.1)")
    s.steady()
    s.expect_cpu_time("maps")
    s.cue()
    s.expect_stack(POLLING)


@staging("reply", "profiles", culprit="store")
def reply_sleeping_redis(s):
    """A Python service waits on a UNIX socket for redis, which another client has put to sleep."""
    equipment.redis(s, "store")
    s.python("profiles", r"peer = dial('redis.sock'); loop(lambda: ask(peer, b'INCR n\r\n'))")
    s.python("console", r"""
        peer = dial(("127.0.0.1", 6379))
        on_cue("console", lambda: ask(peer, b"DEBUG SLEEP 2.4\r\n"))
        ready()
        idle()""")
    s.steady()
    s.cue()
    s.expect_stack("nanosleep", "store")


@staging("network", "payments")
def network_packet_loss(s):
    """The link to a C pool's peer loses every packet for a while."""
    s.need(equipment.far_host)
    s.c("bank", f"serve conn {FAR}:7006", **FAR_AWAY)
    s.ready()
    s.c("payments", f"pool pay 2: ask {FAR}:7006")
    s.steady()
    s.expect_rise("/proc/net/snmp", r"^Tcp:(?: -?\d+){11} (\d+)", 2)
    s.cue()
    equipment.lose_packets(s, True)
    s.expect_stack("tcp_recvmsg")
    s.hold(1.5)
    equipment.lose_packets(s, False)


@staging("network", "notifier", culprit="broker")
def network_full_listener(s):
    """A C service's connect waits, because the listener's queue is full."""
    s.python("broker", """
        address = ("127.0.0.1", 7007)
        listener = listen(address, 1)
        ready()
        while True:
            peer = accept(listener)
            if peer.recv(100):
                crowd = cued() and [dial(address), dial(address)]
                peer.send(b"+OK")
                if crowd:
                    time.sleep(1.6)
                    crowd.clear()
            peer.close()""")
    s.ready()
    s.c("notifier", "loop notify: dial 127.0.0.1:7007")
    s.steady()
    s.expect_rise("/proc/net/netstat", r"^TcpExt:(?: \d+){19} (\d+)", 1)
    s.cue()
    s.expect_stack("inet_stream_connect")


@staging("network", "fetcher")
def network_silent_resolver(s):
    """A Python service's name lookup times out, because the resolver's answers are lost."""
    s.need(equipment.far_host)
    s.write("resolv.conf", f"nameserver {FAR}\noptions timeout:2 attempts:1\n")
    s.python("resolver", f"""
        server = _socket.socket(type=_socket.SOCK_DGRAM)
        server.bind(("{FAR}", 53))
        ready()
        while True:
            query, client = server.recvfrom(512)
            answer = bytes.fromhex("c00c 0001 0001 00000000 0004 c0000202")
            server.sendto(query[:2] + bytes.fromhex("8180 0001 0001 0000 0000") + query[12:]
                          + answer, client)""", **FAR_AWAY)
    s.ready()
    s.python("fetcher", """
        def look_up():
            try:
                _socket.getaddrinfo(b"feeds.example.", 80, _socket.AF_INET)
            except OSError:
                print("no answer", 1, flush=True)
        loop(look_up, 0.08)""", BindReadOnlyPaths=f"{s.folder}/resolv.conf:/etc/resolv.conf")
    s.steady()
    s.expect_rise(f"{s.folder}/log", r"no answer (1)", 1)
    s.cue()
    equipment.lose_packets(s, True)
    s.expect_stack("do_sys_poll")
    equipment.lose_packets(s, False)
