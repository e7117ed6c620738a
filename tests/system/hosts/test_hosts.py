"""Real drivers on separate hosts, with a faulty network between them."""

import contextlib
import os
import time
from pathlib import Path

import pytest

from harness import wait_for
from harness.hosts import SUBNET, SUBNET6, Network

STREAM = 7
RCV_HWM = 3
HARSH = {"loss": 0.1, "duplication": 0.05, "reordering": 0.05}

needs_ipv6 = pytest.mark.skipif(
    not Path("/proc/net/if_inet6").exists(), reason="this kernel has no IPv6"
)

# A publication's channel on host 1, then those of subscriptions on hosts 2 and 3.
UNICAST = ["endpoint=192.0.2.2:4000"] * 2
UNICAST6 = ["endpoint=[2001:db8::2]:4001"] * 2
MULTICAST = ["endpoint=239.1.1.1:4002|fc=min,g:/2", *["endpoint=239.1.1.1:4002"] * 2]
MULTICAST6 = ["endpoint=[ff05::1:1]:4003|fc=min,g:/2", *["endpoint=[ff05::1:1]:4003"] * 2]
DESTINATIONS = [
    "control=192.0.2.1:4004|control-mode=dynamic|fc=min,g:/2",
    "control=192.0.2.1:4004|endpoint=192.0.2.2:4005",
    "control=192.0.2.1:4004",
]


@pytest.fixture
def network():
    with Network() as network:
        for _ in range(3):
            network.add_host()
        yield network


@pytest.fixture
def drivers(network, serve):
    return [serve("--only", "driver", prefix=host.prefix) for host in network.hosts]


class Stream:
    """`pub` on the first driver and `sub` on the others, and the lines sent between them."""

    def __init__(self, drivers, channels):
        self.name = channels[0]
        self.sent = b""
        self.subscribers = [
            driver.spawn("sub", f"aeron:udp?{channel}", STREAM)
            for driver, channel in zip(drivers[1:], channels[1:], strict=False)
        ]
        self.publisher = drivers[0].spawn("pub", f"aeron:udp?{channels[0]}", STREAM)
        self.written = 0
        self.input = self.publisher.popen.stdin.fileno()
        os.set_blocking(self.input, False)  # A stuck stream must fail the test, not hang it.

    def write_more(self):
        with contextlib.suppress(BlockingIOError):
            self.written += os.write(self.input, memoryview(self.sent)[self.written :])
        return self.written == len(self.sent)

    def send(self, count):
        """Lines of up to three datagrams each."""
        first = self.sent.count(b"\n")
        lines = "".join(
            f"{self.name} {n} {str(n) * (n * 37 % 900)}\n" for n in range(first, first + count)
        ).encode()
        self.sent += lines
        wait_for(self.write_more, f"room in {self.name}")

    def assert_arrives(self):
        outputs = [subscriber.stdout_path for subscriber in self.subscribers]
        wait_for(lambda: all(path.stat().st_size >= len(self.sent) for path in outputs), self.name)
        for subscriber in self.subscribers:
            assert subscriber.output == self.sent


@pytest.mark.parametrize(
    "channels",
    [
        pytest.param(UNICAST, id="unicast"),
        pytest.param(UNICAST6, id="unicast-ipv6", marks=needs_ipv6),
        pytest.param(MULTICAST, id="multicast"),
        pytest.param(MULTICAST6, id="multicast-ipv6", marks=needs_ipv6),
        pytest.param(DESTINATIONS, id="multi-destination"),
    ],
)
def test_a_stream_arrives_whole_and_in_order_on_a_harsh_network(network, drivers, channels):
    network.impair(**HARSH)
    stream = Stream(drivers, channels)
    stream.send(1000)
    stream.assert_arrives()
    counts = network.counts()
    assert all(counts[fault] > 10 for fault in HARSH), counts


@pytest.mark.parametrize("channels", [UNICAST, MULTICAST], ids=["unicast", "multicast"])
def test_a_stream_passes_a_queue_that_drops_long_runs_whole(network, drivers, channels):
    # The bucket is so large that the kernel does not split a run, which the queue then refuses.
    network.hosts[0].tc("qdisc add dev eth0 root tbf rate 50mbit burst 128k limit 8k")
    stream = Stream(drivers, channels)
    stream.sent = (b"x" * 1376 + b"\n") * 2000
    stream.send(1)
    stream.assert_arrives()


def test_every_kind_of_stream_outlasts_a_three_second_partition(network, drivers):
    streams = [Stream(drivers, channels) for channels in (UNICAST, MULTICAST, DESTINATIONS)]
    for stream in streams:
        stream.send(100)
        stream.assert_arrives()

    network.impair(**HARSH)
    network.partition(network.hosts[1])
    for stream in streams:
        stream.send(100)
    time.sleep(3)  # The partition's length, not a wait for anything.
    assert all(len(stream.subscribers[0].output) < len(stream.sent) for stream in streams)
    network.heal()

    for stream in streams:
        stream.send(100)
        stream.assert_arrives()


@pytest.mark.parametrize(
    "groups",
    [
        pytest.param(["239.1.1.1", "239.1.1.3"], id="ipv4"),
        pytest.param(["[ff05::1:1]", "[ff05::1:3]"], id="ipv6", marks=needs_ipv6),
    ],
)
def test_two_groups_on_one_port_do_not_mix(drivers, groups):
    streams = [Stream(drivers, [f"endpoint={group}:4000"] * 2) for group in groups]
    for _ in range(2):
        for stream in streams:
            stream.send(50)
            stream.assert_arrives()
    assert len(drivers[1].counters(RCV_HWM)) == len(groups)


@pytest.mark.parametrize(
    ("group", "interface"),
    [
        ("239.1.1.1", SUBNET),
        ("239.1.1.1", "{eth0}"),
        pytest.param("[ff02::1:1]", SUBNET6, marks=needs_ipv6),
    ],
)
def test_multicast_uses_the_named_interface_and_not_the_route(network, drivers, group, interface):
    for host in network.hosts:
        host.ip("route replace 224.0.0.0/4 dev lo")
    stream = Stream(drivers, [f"endpoint={group}:4000|interface={interface}"] * 2)
    stream.send(50)
    stream.assert_arrives()


def test_multicast_on_loopback_stays_on_the_host(network, drivers):
    stream = Stream([drivers[0]] * 2, ["endpoint=239.1.1.1:4000|interface=127.0.0.1"] * 2)
    stream.send(50)
    stream.assert_arrives()
    assert network.counts()["carried"] == 0


def test_datagrams_longer_than_the_links_mtu_arrive_without_offload(drivers):
    stream = Stream(drivers, [f"{channel}|mtu=8k" for channel in UNICAST])
    stream.send(500)
    stream.assert_arrives()
    assert drivers[0].run("errors").stdout.count("cannot send") == 0
