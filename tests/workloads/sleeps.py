"""Threads that each sleep once on a different kind of object, named after it.

It prints the ids that only it can know, as JSON. With `--stay` nothing wakes them.
"""

import fcntl
import json
import os
import select
import socket
import sys
import threading
import time

HOLD_S = 0.6


def name(text):
    with open("/proc/thread-self/comm", "w") as comm:
        comm.write(text)


def start(text, work):
    def run():
        name(text)
        started.release()
        work()

    started = threading.Semaphore(0)
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    started.acquire()
    return thread


def connect(family, address):
    listener = socket.socket(family)
    listener.bind(address)
    listener.listen()
    client = socket.socket(family)
    client.connect(listener.getsockname())
    return listener, client, listener.accept()[0]


def comb():
    for _ in range(100):
        time.sleep(0.02)


def main():
    name("waker")
    held, wanted = open("state.lock", "w"), open("state.lock")
    fcntl.flock(held, fcntl.LOCK_EX)
    pipe, idle_pipe = os.pipe(), os.pipe()
    tcp, polled, watched = (connect(socket.AF_INET, ("127.0.0.1", 0)) for _ in range(3))
    unix = connect(socket.AF_UNIX, os.path.abspath("server.sock"))
    lock = threading.Lock()
    lock.acquire()
    poll, epoll = select.poll(), select.epoll()
    for poller, connection in (poll, polled), (epoll, watched):
        poller.register(idle_pipe[0], select.POLLIN)
        poller.register(connection[1], select.POLLIN)

    threads = [start(*row) for row in [
        ("flock", lambda: fcntl.flock(wanted, fcntl.LOCK_EX)),
        ("pipe", lambda: os.read(pipe[0], 1)),
        ("tcp", lambda: tcp[1].recv(1)),
        ("unix", lambda: unix[2].recv(1)),
        ("accept", tcp[0].accept),
        ("poll", poll.poll),
        ("epoll", epoll.poll),
        ("futex", lock.acquire),
        ("timer", lambda: time.sleep(HOLD_S)),
    ]]
    time.sleep(HOLD_S)
    print(json.dumps({"pid": os.getpid(), "pipe": os.fstat(pipe[0]).st_ino,
                      "tcp": tcp[0].getsockname()[1], "poll": polled[0].getsockname()[1],
                      "epoll": watched[0].getsockname()[1]}), flush=True)
    if "--stay" in sys.argv:
        time.sleep(3600)

    held.close()
    os.write(pipe[1], b"x")
    for end in tcp[2], unix[1], polled[2], watched[2]:
        end.send(b"x")
    socket.create_connection(tcp[0].getsockname()).close()
    lock.release()
    for thread in threads:
        thread.join()
    start("comb", comb).join()


main()
