"""A hop on loopback between a sender and a receiver, which watches datagrams and drops some."""

import socket
import struct
import threading
from collections import Counter
from typing import NamedTuple

from harness import free_port

PAD, DATA, NAK, STATUS, ERROR, SETUP, RTT = range(7)
HEARTBEAT = -1  # On the wire, DATA of length 0.


class Datagram(NamedTuple):
    type: int
    flags: int
    bytes: bytes

    @classmethod
    def parse(cls, data):
        length, flags, frame_type = struct.unpack_from("<ixBH", data)
        return cls(HEARTBEAT if frame_type == DATA and length == 0 else frame_type, flags, data)

    def int32(self, offset):
        return struct.unpack_from("<i", self.bytes, offset)[0]


class Relay:
    """Publish to `entry` and subscribe to `exit`. Set `drop` to a test of each Datagram."""

    def __init__(self):
        self.receiver = ("127.0.0.1", free_port())
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", free_port()))
        self.entry = "aeron:udp?endpoint={}:{}".format(*self.socket.getsockname())
        self.exit = "aeron:udp?endpoint={}:{}".format(*self.receiver)
        self.drop = lambda datagram: False
        self.dropped: Counter[int] = Counter()
        self.passed = []
        self.thread = threading.Thread(target=self._forward)
        self.thread.start()

    def seen(self, frame_type):
        return [datagram for datagram in self.passed if datagram.type == frame_type]

    def cut(self):
        self.drop = lambda datagram: True

    def mend(self):
        self.drop = lambda datagram: False

    def close(self):
        self.socket.sendto(b"", self.socket.getsockname())
        self.thread.join()
        self.socket.close()

    def _forward(self):
        sender = self.receiver  # Until the sender speaks, which it does first.
        while True:
            data, source = self.socket.recvfrom(65536)
            if not data:
                return
            if source != self.receiver:
                sender = source
            datagram = Datagram.parse(data)
            if self.drop(datagram):
                self.dropped[datagram.type] += 1
            else:
                self.passed.append(datagram)
                self.socket.sendto(data, sender if source == self.receiver else self.receiver)
