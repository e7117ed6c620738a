"""An Ethernet switch that mistreats UDP datagrams, repeatably. harness.hosts runs it.

Its ports are tap devices, which offer no offload, so every fault strikes a single datagram. Each
line of standard input is a JSON request, and is answered with the counts so far.
"""

import fcntl
import heapq
import json
import os
import random
import select
import struct
import sys
import time
from collections import Counter
from typing import Any

_TUNSETIFF = 0x400454CA
_TAP_WITHOUT_HEADER = 0x1002
_ARP = b"\x08\x06"
_LONGEST_DELAY = 0.003  # Seconds by which a reordered or repeated datagram may trail.


def _is_udp(frame: bytes) -> bool:
    protocol_offset = {b"\x08\x00": 23, b"\x86\xdd": 20}.get(frame[12:14])
    return protocol_offset is not None and frame[protocol_offset] == 17


class Switch:
    def __init__(self) -> None:
        self.ports: dict[int, int] = {}  # From a host's number, its MAC's last byte, to its tap.
        self.faults = {"loss": 0.0, "duplication": 0.0, "reordering": 0.0}
        self.isolated: set[int] = set()
        self.cuts: set[tuple[int, int]] = set()  # Each from one host to another.
        self.largest: dict[int, int] = {}  # The longest UDP frame that a host may send.
        self.random = random.Random(0)
        self.delayed: list[tuple[float, int, bytes]] = []
        self.counts: Counter[str] = Counter()

    def obey(self, request: dict[str, Any]) -> None:
        if "add" in request:
            tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
            name = f"port{request['add']}".encode()
            fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name, _TAP_WITHOUT_HEADER))
            self.ports[request["add"]] = tap
        if "faults" in request:
            self.faults = request["faults"]
            self.random.seed(request["seed"])
        if "isolate" in request:
            self.isolated = set(request["isolate"])
        if "cuts" in request:
            self.cuts = {(source, port) for source, port in request["cuts"]}
        if "largest" in request:
            self.largest[request["host"]] = request["largest"]

    def strikes(self, fault: str) -> bool:
        struck = self.random.random() < self.faults[fault]
        self.counts[fault] += struck
        return struck

    def deliver(self, port: int, frame: bytes) -> None:
        try:
            os.write(self.ports[port], frame)
        except OSError:  # The host's link is not up yet.
            self.counts["undeliverable"] += 1

    def deliver_later(self, port: int, frame: bytes) -> None:
        due = time.monotonic() + self.random.uniform(0, _LONGEST_DELAY)
        heapq.heappush(self.delayed, (due, port, frame))

    def carry(self, source: int, port: int, frame: bytes) -> None:
        # ARP crosses a cut, or the other way would soon fail too.
        is_cut = (source, port) in self.cuts and frame[12:14] != _ARP
        if is_cut or (source in self.isolated) != (port in self.isolated):
            self.counts["partition"] += _is_udp(frame)
        elif not _is_udp(frame):
            self.deliver(port, frame)
        elif len(frame) > self.largest.get(source, len(frame)):
            self.counts["size"] += 1
        elif not self.strikes("loss"):
            self.counts["carried"] += 1
            if self.strikes("duplication"):
                self.deliver_later(port, frame)
            (self.deliver_later if self.strikes("reordering") else self.deliver)(port, frame)

    def forward_from(self, source: int) -> None:
        for _ in range(64):
            try:
                frame = os.read(self.ports[source], 65536)
            except OSError:  # Nothing waits.
                return
            for port in self.ports:
                if port != source and (frame[0] & 1 or frame[5] == port):
                    self.carry(source, port, frame)

    def run(self) -> None:
        while True:
            wait = max(0, self.delayed[0][0] - time.monotonic()) if self.delayed else None
            ready, _, _ = select.select([0, *self.ports.values()], [], [], wait)
            for port, tap in self.ports.items():
                if tap in ready:
                    self.forward_from(port)
            while self.delayed and self.delayed[0][0] <= time.monotonic():
                self.deliver(*heapq.heappop(self.delayed)[1:])
            if 0 in ready:
                if not (line := sys.stdin.readline()):
                    return
                self.obey(json.loads(line))
                print(json.dumps(self.counts), flush=True)


if __name__ == "__main__":
    Switch().run()
