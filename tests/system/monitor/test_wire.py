"""Each test causes one fault between two drivers, and checks that `longeron doctor` names it."""

import signal

import pytest

from harness import udp_channel, wait_for
from harness.hosts import Network
from system.monitor.situations import MORE_THAN_A_WINDOW, diagnose, open_stream, streams

CHANNEL = "aeron:udp?endpoint=192.0.2.2:4000"


@pytest.fixture
def network():
    with Network() as network:
        for _ in range(2):
            network.add_host()
        yield network


@pytest.fixture
def drivers(network, serve):
    return [serve("--only", "driver", prefix=host.prefix) for host in network.hosts]


def findings(server):
    found = diagnose(server.processes, "--dir", server.dir)
    return {finding["kind"]: f"{finding['problem']} {finding['remedy']}" for finding in found}


def await_words(server, kind):
    return wait_for(lambda: findings(server).get(kind), f"doctor to find {kind}")


def test_setup_goes_out_and_nothing_answers(network, drivers):
    sender, receiver = drivers
    network.partition(network.hosts[1])
    receiver.spawn("sub", CHANNEL, 7)
    open_stream(sender, CHANNEL, 7)
    assert "firewalls" in await_words(sender, "no-answer")
    assert findings(receiver) == {}

    network.heal()
    wait_for(lambda: not findings(sender), "a clean bill")


def test_status_messages_do_not_get_back(network, drivers):
    sender, receiver = drivers
    network.limit_size(network.hosts[1], 0)
    receiver.spawn("sub", CHANNEL, 7)
    open_stream(sender, CHANNEL, 7)
    assert "source port" in await_words(receiver, "no-way-back")

    network.limit_size(network.hosts[1])
    wait_for(lambda: not findings(receiver), "a clean bill")


def test_only_large_datagrams_are_lost(network, drivers):
    sender, receiver = drivers
    network.limit_size(network.hosts[0], 600)
    subscriber = receiver.spawn("sub", CHANNEL, 7)
    sender.spawn("pub", CHANNEL, 7, input=MORE_THAN_A_WINDOW)
    for server in drivers:
        assert "Lower mtu" in await_words(server, "large-datagrams-lost")
    assert "no-way-back" not in findings(receiver)

    network.limit_size(network.hosts[0])
    wait_for(lambda: subscriber.stdout == MORE_THAN_A_WINDOW, "the stream")


def test_the_kernel_drops_at_the_socket_buffer(serve):
    sender, receiver = (serve("--only", "driver") for _ in range(2))
    channel = udp_channel()
    # Each stream's window is the whole buffer.
    for stream in range(6):
        receiver.spawn("sub", f"{channel}|so-rcvbuf=16k|rcv-wnd=16k", stream)
    publishers = [open_stream(sender, channel, stream) for stream in range(6)]
    wait_for(lambda: all(streams(receiver, stream) for stream in range(6)), "the images")

    def overflows():
        receiver.process.signal(signal.SIGSTOP)
        for publisher in publishers:
            publisher.write(("x" * 1000 + "\n") * 30)
        findings(sender)  # Meanwhile the sender fills the windows.
        receiver.process.signal(signal.SIGCONT)
        return findings(receiver).get("socket-drops")

    assert "rmem_max" in wait_for(overflows, "doctor to find socket-drops")
