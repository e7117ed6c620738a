"""Our driver on one host and stock's on another, in network namespaces."""

import itertools
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from harness.hosts import SUBNET, SUBNET6, Network
from interop.transport.rig.drivers import RESOLUTION_CHANGES
from interop.transport.rig.links import TWO_DRIVERS, Link, Rig, everywhere, on
from interop.transport.rig.peers import deliver

SETTINGS = {
    "aeron.image.liveness.timeout": "20s",  # Outlasts a partition.
    "sun.net.inetaddr.ttl": 0,  # Keeps the JVM from caching names.
}
PARTITION_SECONDS = 3
_ports = itertools.count(20000)


@pytest.fixture(scope="module")
def lan(module_processes, module_shm, module_scratch):
    """Two hosts, by the kind of their driver, which see `names` as their /etc/hosts."""
    names = module_scratch / "hosts"
    names.write_text("127.0.0.1 localhost\n")
    with_names = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"']
    with Network() as network:
        hosts = {"longeron": network.add_host(), "stock": network.add_host()}
        prefixes = {kind: [*host.prefix, *with_names, names] for kind, host in hosts.items()}
        with closing(Rig(module_processes, module_shm, SETTINGS, prefixes)) as rig:
            yield SimpleNamespace(network=network, hosts=hosts, names=names, driver=rig.driver)


class LinkBetweenHosts(Link):
    def __init__(self, sides, peer, lan):
        super().__init__(sides, peer, lan.driver)
        self.sending_host, self.receiving_host = (lan.hosts[side.driver] for side in sides)


@pytest.fixture
def link(rig, lan, sides):
    with closing(LinkBetweenHosts(sides, rig.peer, lan)) as opened:
        yield opened
    lan.network.impair()
    lan.network.heal()


def multicast(group="239.1.1.1", port=None):
    return f"aeron:udp?endpoint={group}:{port or next(_ports)}|interface={SUBNET}|ttl=2"


@everywhere
def test_multicast_stream_arrives_whole_and_then_ends(link):
    publication, subscription = link.open(multicast())
    deliver(publication, subscription, count=100)
    assert subscription.image().source.startswith(f"{link.sending_host.address}:")

    publication.close()

    assert subscription.await_departure().at_end


@everywhere
def test_ipv6_multicast(link):
    channel = f"aeron:udp?endpoint=[ff05::101]:{next(_ports)}|interface={SUBNET6}"
    deliver(*link.open(channel), count=100)


@everywhere
def test_two_groups_on_one_port_do_not_mix(link):
    port = next(_ports)
    first, first_reader = link.open(multicast("239.1.1.3", port))
    second, second_reader = link.open(multicast("239.1.1.5", port))

    deliver(first, first_reader, count=20, writer=0)
    deliver(second, second_reader, count=20, writer=1)

    assert (first_reader.received(), second_reader.received()) == (20, 20)


def open_unicast(link):
    channel = f"aeron:udp?endpoint={link.receiving_host.address}:{next(_ports)}"
    return link.publish(channel), [link.subscribe(channel)]


def open_multicast(link):
    channel = multicast()
    readers = [link.subscribe(channel), link.sender.subscribe(channel, link.stream)]
    return link.publish(f"{channel}|fc=min,g:/2,t:10s"), readers


def open_multi_destination(link):
    channel = f"aeron:udp?control={link.sending_host.address}:{next(_ports)}"
    publication = link.publish(f"{channel}|control-mode=dynamic|fc=min,g:/2,t:10s")
    endpoint = f"endpoint={link.receiving_host.address}:0"
    return publication, [link.subscribe(f"{channel}|{endpoint}") for _ in range(2)]


@on(TWO_DRIVERS)
@pytest.mark.parametrize("open_streams", [open_unicast, open_multicast, open_multi_destination])
def test_stream_survives_a_bad_network_and_a_partition(link, lan, open_streams):
    network, before = lan.network, lan.network.counts()
    network.impair(loss=0.1, duplication=0.05, reordering=0.05)
    publication, readers = open_streams(link)
    deliver(publication, *readers, count=100)

    network.partition(link.receiving_host)
    publication.send(100)
    time.sleep(PARTITION_SECONDS)  # The length of the fault, not a wait for its effect.
    network.heal()

    for reader in readers:
        reader.expect(200)
    struck = network.counts() - before
    assert all(struck[fault] for fault in ("loss", "duplication", "reordering", "partition"))


@on(TWO_DRIVERS)
def test_sender_follows_a_name_that_moves(link, lan):
    port, name = next(_ports), f"receiver{link.stream}.test"
    old, new = link.receiving_host.address, f"192.0.2.{100 + link.receiving_host.number}"
    link.receiving_host.ip(f"address add {new}/24 dev eth0")
    lan.names.write_text(f"127.0.0.1 localhost\n{old} {name}\n")
    at_old, at_new = (link.subscribe(f"aeron:udp?endpoint={host}:{port}") for host in (old, new))
    publication = link.publish(f"aeron:udp?endpoint={name}:{port}")
    deliver(publication, at_old, count=5)
    changes = link.sender.system_counter(RESOLUTION_CHANGES)

    lan.names.write_text(f"127.0.0.1 localhost\n{new} {name}\n")
    at_old.close()

    at_new.image()
    publication.send(5)
    at_new.expect(10, first=5)
    assert link.sender.system_counter(RESOLUTION_CHANGES) == changes + 1
