"""A client of the control socket that shares no code with tracectl, after docs/protocol.md."""

import socket
import struct

from .paths import SOURCE
from .process import run


def protoc(direction, message, data):
    return run("protoc", f"--{direction}=tracedd.{message}", f"--proto_path={SOURCE}",
               SOURCE / "protos/control.proto", input=data).stdout_bytes


class Client:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        self.socket.connect(str(path))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, request, fds=()):
        """`request` is in protobuf's text format, or else the message's bytes."""
        body = protoc("encode", "Request", request) if isinstance(request, str) else request
        socket.send_fds(self.socket, [struct.pack("<I", len(body)) + body], list(fds))

    def receive(self):
        """The next response in text format, or None once the daemon has hung up."""
        head = self.socket.recv(4, socket.MSG_WAITALL)
        if not head:
            return None
        body = self.socket.recv(struct.unpack("<I", head)[0], socket.MSG_WAITALL)
        return protoc("decode", "Response", body).decode()

    def ask(self, request, fds=()):
        self.send(request, fds)
        return self.receive()
