"""The pairings of client and driver that a scenario runs on."""

import itertools
import os
from typing import NamedTuple

import pytest

from harness import stock, wait_for
from interop.transport.rig.drivers import STATUS_MESSAGES_RECEIVED, Driver
from interop.transport.rig.peers import Peer

# Puts stock programs in place of ours, to show that a scenario asks only for what stock does.
CONTROL = bool(os.environ.get("LONGERON_INTEROP_CONTROL"))


class Side(NamedTuple):
    client: str
    driver: str


JAVA_ON_LONGERON = Side(stock.BASELINE, "longeron")
C_ON_STOCK = Side("c", "stock")
ALL_STOCK = Side(stock.BASELINE, "stock")
ALL_LONGERON = Side("c", "longeron")

# The sender's side, then the receiver's.
ONE_DRIVER = {
    "java_on_longeron": (JAVA_ON_LONGERON, JAVA_ON_LONGERON),
    "c_on_stock": (C_ON_STOCK, C_ON_STOCK),
}
TWO_DRIVERS = {
    "longeron_to_stock": (ALL_LONGERON, ALL_STOCK),
    "stock_to_longeron": (ALL_STOCK, ALL_LONGERON),
}
OLDER_CLIENTS = {
    f"java_{version}_on_longeron": (Side(version, "longeron"),) * 2
    for version in ("1.44.1", "1.47.4")
}


def on(*groups):
    """Runs a test once for each pairing in the groups. Its `link` fixture follows suit."""
    pairings = {name: sides for group in groups for name, sides in group.items()}
    return pytest.mark.parametrize("sides", pairings.values(), ids=pairings)


everywhere = on(ONE_DRIVER, TWO_DRIVERS)
on_one_driver = on(ONE_DRIVER)
on_our_driver = on({"java_on_longeron": ONE_DRIVER["java_on_longeron"]})


class Rig:
    """One peer and one driver of each kind, each started when it is first needed."""

    def __init__(self, processes, memory, settings=None, prefixes=None):
        self.processes = processes
        self.memory = memory
        self.settings = settings
        self.prefixes = prefixes or {}
        self.peers = {}
        self.drivers = {}

    def peer(self, kind):
        if kind not in self.peers or not self.peers[kind].process.running:
            self.peers[kind] = Peer(
                self.processes, stock.BASELINE if CONTROL and kind == "c" else kind
            )
        return self.peers[kind]

    def driver(self, kind):
        if kind not in self.drivers or not self.drivers[kind].process.running:
            real, prefix = "stock" if CONTROL else kind, self.prefixes.get(kind, ())
            self.drivers[kind] = Driver(self.processes, self.memory, real, self.settings, prefix)
        return self.drivers[kind]

    def close(self):
        for peer in self.peers.values():
            if peer.process.running:
                peer.process.close_input()
                peer.process.wait()
        for driver in self.drivers.values():
            if driver.process.running:
                driver.stop()


class Link:
    """A sending client, a receiving client, and a stream id that no other test uses."""

    _stream_ids = itertools.count(1000, 10)

    def __init__(self, sides, peer, driver):
        self.sending_driver, self.receiving_driver = (driver(side.driver) for side in sides)
        self.sender = peer(sides[0].client).connect(self.sending_driver)
        self.receiver = peer(sides[1].client).connect(self.receiving_driver)
        self.stream = next(self._stream_ids)

    def publish(self, channel, exclusive=True):
        return self.sender.publish(channel, self.stream, exclusive)

    def subscribe(self, channel):
        return self.receiver.subscribe(channel, self.stream)

    def open(self, sending_channel, receiving_channel=None):
        """A publication and a subscription, connected to each other."""
        subscription = self.subscribe(receiving_channel or sending_channel)
        publication = self.publish(sending_channel)
        subscription.image()
        publication.await_connection()
        return publication, subscription

    def settle(self):
        """Waits for enough status messages that a sender would have moved, if it were free to."""
        enough = self.sender.system_counter(STATUS_MESSAGES_RECEIVED) + 12
        wait_for(lambda: self.sender.system_counter(STATUS_MESSAGES_RECEIVED) >= enough, "status")

    def close(self):
        errors = self.sender.status().errors + self.receiver.status().errors
        self.sender.close()
        self.receiver.close()
        assert errors == []
        for driver in self.sending_driver, self.receiving_driver:
            assert driver.process.running, driver.process
