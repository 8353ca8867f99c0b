"""Causes one of each incident that needs no cgroup, and prints the port of a full listener."""

import ctypes
import os
import signal
import socket
import struct
import subprocess
import time

with open("/proc/self/comm", "w") as comm:
    comm.write("troublemaker")

child = subprocess.Popen(["sleep", "60"])
time.sleep(0.3)
child.send_signal(signal.SIGSTOP)
os.waitpid(child.pid, os.WUNTRACED)
time.sleep(0.4)
child.send_signal(signal.SIGCONT)
time.sleep(0.2)
child.kill()

listener = socket.socket()
listener.bind(("127.0.0.1", 0))
listener.listen(1)
clients = [socket.socket() for _ in range(3)]
for client in clients:
    client.settimeout(1.8)
    client.connect_ex(listener.getsockname())
print(listener.getsockname()[1])

# A receiver whose filter drops everything acknowledges nothing.
SO_ATTACH_FILTER, RETURN = 26, 6
drop_all = ctypes.create_string_buffer(struct.pack("HBBI", RETURN, 0, 0, 0))
server = listener.accept()[0]
server.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER,
                  struct.pack("HP", 1, ctypes.addressof(drop_all)))
clients[0].send(b"x")
time.sleep(1.5)
