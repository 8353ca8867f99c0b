"""A Python server: service.py NAME CODE. CODE runs with the names of this file.

Like service.c, it adds each request's start and end to NAME.times, and watches for the file "cue".
It imports little, because that is slow in a guest.
"""

import _queue
import _socket
import _thread
import os
import select
import sys
import time

PAUSE_S = 0.04
STALL_S = 2.2
cue_taken = _thread.allocate_lock()
times_fd = None


def cued():
    """True once, in the first call after the cue."""
    return os.access("cue", os.F_OK) and cue_taken.acquire(False)


def spawn(function, *arguments):
    _thread.start_new_thread(function, arguments)


def on_cue(name, function):
    def wait():
        with open("/proc/thread-self/comm", "w") as comm:
            comm.write(name)
        while not cued():
            time.sleep(0.1)
        function()
        idle()

    spawn(wait)


def idle():
    _queue.SimpleQueue().get()


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sorted(str(n * n) for n in range(100))


def repeat(function, seconds=STALL_S):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        function()


def new_socket(address):
    return _socket.socket(_socket.AF_UNIX if isinstance(address, str) else _socket.AF_INET)


def dial(address):
    """Waits for the server to start."""
    while True:
        try:
            (peer := new_socket(address)).connect(address)
            return peer
        except (ConnectionRefusedError, FileNotFoundError):
            time.sleep(0.3)


def listen(address, backlog=64):
    listener = new_socket(address)
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    listener.bind(address)
    listener.listen(backlog)
    return listener


def accept(listener):
    return _socket.socket(fileno=listener._accept()[0])


def ask(peer, request, ending=b"\n"):
    peer.sendall(request)
    reply = b""
    while not reply.endswith(ending):
        reply += peer.recv(65536) or sys.exit("the peer hung up")
    return reply


def http_get(port):
    peer = dial(("127.0.0.1", port))
    peer.sendall(b"GET / HTTP/1.0\r\n\r\n")
    while peer.recv(4096):
        pass
    peer.close()


def postgres():
    """Returns a function that runs SQL in a new session."""
    def exchange(kind, body):
        peer.sendall(kind + (len(body) + 4).to_bytes(4, "big") + body)
        reply = b""
        while reply[-6:-1] != b"Z\0\0\0\5" and (part := peer.recv(65536)):
            reply += part
        return reply

    def run(sql):
        reply = exchange(b"Q", sql.encode() + b"\0")
        assert reply and b"SERROR" not in reply, reply

    while True:
        peer = dial(("127.0.0.1", 5432))
        if exchange(b"", b"\0\3\0\0user\0postgres\0\0").endswith(b"I"):
            return run
        time.sleep(0.5)  # still starting


def ready():
    global times_fd
    times_fd = os.open(f"{sys.argv[1]}.times", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def timed(handle, due):
    result = handle()
    os.write(times_fd, b"%.6f %.6f\n" % (due, time.time()))
    return result


def loop(handle, pause=PAUSE_S, wait=time.sleep):
    ready()
    due = time.time()
    while True:
        timed(handle, due)
        due = time.time() + pause
        wait(pause)


def events(handle):
    loop(handle, wait=select.epoll().poll)


def pool(handle, size=3):
    def work():
        while jobs.get():
            timed(handle, time.time())

    ready()
    jobs = _queue.SimpleQueue()
    for _ in range(size):
        spawn(work)
    while True:
        if jobs.qsize() < 2:
            jobs.put(True)
        time.sleep(PAUSE_S)


def serve(address, handle):
    """A thread for each connection. An HTTP request gets an HTTP reply."""
    def talk(peer):
        while request := peer.recv(65536):
            timed(handle, time.time())
            if request.startswith(b"GET"):
                peer.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nok\n")
                break
            peer.sendall(b"+OK\r\n")
        peer.close()

    listener = listen(address)
    ready()
    while True:
        spawn(talk, accept(listener))


if __name__ == "__main__":
    spawn(idle)
    spawn(accept, listen(f"{sys.argv[1]}.admin{os.getpid()}"))
    exec(sys.argv[2])
