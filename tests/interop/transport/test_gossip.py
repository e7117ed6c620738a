"""Name gossip between our driver and stock's."""

import pytest

from harness import free_port, stock, wait_for
from interop.transport.rig.drivers import Driver
from interop.transport.rig.peers import deliver

NEIGHBOURS, NAMES = 15, 16


@pytest.fixture
def gossip(rig, processes, shm):
    """Starts a driver with a name and a client, and tells it of one other driver at most."""
    drivers = []

    def start(kind, name, neighbour=None):
        interface = f"127.0.0.1:{free_port()}"
        settings = {
            "aeron.driver.resolver.name": name,
            "aeron.driver.resolver.interface": interface,
        }
        if neighbour:
            settings["aeron.driver.resolver.bootstrap.neighbor"] = neighbour.interface
        driver = Driver(processes, shm, kind, settings)
        driver.name, driver.interface = name, interface
        driver.client = rig.peer(stock.BASELINE).connect(driver)
        drivers.append(driver)
        return driver

    yield start
    for driver in drivers:
        driver.client.close()
        driver.stop()


def counter(driver, type_id):
    [found] = driver.client.counters(type_id=type_id)
    return found


@pytest.mark.parametrize(("middle", "outer"), [("longeron", "stock"), ("stock", "longeron")])
def test_names_are_learnt_directly_and_through_the_other_kind(gossip, middle, outer):
    hub = gossip(middle, "hub")
    left, right = (gossip(outer, name, hub) for name in ("left", "right"))
    drivers = hub, left, right
    wait_for(lambda: all(counter(d, NAMES).value == 2 for d in drivers), "all to know all")

    for sender, receiver in (hub, left), (left, hub), (left, right):
        channel = f"aeron:udp?endpoint={receiver.name}:{free_port()}"
        subscription = receiver.client.subscribe(channel, 1)
        deliver(sender.client.publish(channel, 1), subscription, count=20)

    for driver in drivers:
        assert counter(driver, NAMES).label == f"Resolver cache entries: name={driver.name}"
        bound = f"Resolver neighbors: bound {driver.interface}"
        bootstrap = "" if driver is hub else f" bootstrap {hub.interface}"
        assert counter(driver, NEIGHBOURS).label == bound + bootstrap
