"""Channel parameters that choose addresses, sessions, positions and sizes."""

import ipaddress
import socket
import time

import pytest

from harness import free_port, udp_channel, wait_for
from interop.transport.rig.drivers import TERM_LENGTH
from interop.transport.rig.links import everywhere, on_one_driver, on_our_driver
from interop.transport.rig.peers import Refused, deliver
from interop.transport.rig.relay import DATA, HEARTBEAT, STATUS


@everywhere
def test_ipv6_unicast(link):
    try:
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            probe.bind(("::1", 0))
    except OSError:
        pytest.skip("this machine has no IPv6 loopback address")
    publication, subscription = link.open(f"aeron:udp?endpoint=[::1]:{free_port()}")

    deliver(publication, subscription)

    host = subscription.image().source.rpartition(":")[0]
    assert ipaddress.ip_address(host.strip("[]")) == ipaddress.ip_address("::1")


@everywhere
def test_interface_sets_the_senders_address(link):
    channel, local = udp_channel(), f"127.0.0.1:{free_port()}"
    publication, subscription = link.open(f"{channel}|interface={local}", channel)

    deliver(publication, subscription, count=20)

    assert subscription.image().source == publication.address() == local


@everywhere
def test_wildcard_port_is_chosen_and_reported(link):
    subscription = link.subscribe("aeron:udp?endpoint=127.0.0.1:0")
    assert subscription.port() != 0

    deliver(link.publish(f"aeron:udp?endpoint={subscription.address()}"), subscription, count=20)


@on_one_driver
def test_wildcard_ports_come_from_the_configured_ranges(own_link):
    sending, receiving = free_port(), free_port()
    link = own_link(
        {
            "aeron.sender.wildcard.port.range": f"{sending} {sending}",
            "aeron.receiver.wildcard.port.range": f"{receiving} {receiving}",
        }
    )
    publication = link.publish("aeron:udp?control=localhost:0|control-mode=dynamic")
    subscription = link.subscribe(f"aeron:udp?endpoint=localhost:0|control=localhost:{sending}")

    deliver(publication, subscription, count=20)

    assert (publication.port(), subscription.port()) == (sending, receiving)
    with pytest.raises(Refused, match="range"):
        link.subscribe("aeron:udp?endpoint=localhost:0")


@everywhere
def test_term_length_and_mtu_reach_the_receiver(link):
    channel = udp_channel()
    publication, subscription = link.open(f"{channel}|term-length=256k|mtu=8k", channel)

    deliver(publication, subscription, count=100, lengths=(32, 32 * 1024))

    image = subscription.image()
    assert (image.term_length, image.mtu) == (256 * 1024, 8192)


@everywhere
def test_session_id_selects_one_publication(link):
    channel = udp_channel()
    chosen, everything = link.subscribe(f"{channel}|session-id=-77"), link.subscribe(channel)
    wanted, other = link.publish(f"{channel}|session-id=-77"), link.publish(channel)
    everything.await_images(2)

    deliver(other, everything, count=20, writer=1)
    deliver(wanted, everything, chosen, count=20)

    assert chosen.image().session_id == -77
    assert chosen.received() == 20


@everywhere
def test_tags_name_an_endpoint_and_a_session(link):
    channel_tag, entity_tag, receiving_tag = link.stream, link.stream + 1, link.stream + 2
    first, second = udp_channel(), udp_channel()
    subscription = link.subscribe(f"{first}|tags={receiving_tag}")
    same_socket = link.subscribe(f"aeron:udp?tags={receiving_tag}")
    tagged = link.publish(f"{first}|tags={channel_tag},{entity_tag}")
    deliver(tagged, subscription, same_socket, count=20)

    by_tag = link.publish(f"aeron:udp?tags={channel_tag}")
    assert len({image.source for image in subscription.await_images(2)}) == 1
    deliver(by_tag, subscription, count=20, writer=1)

    _, elsewhere = link.open(f"{second}|session-id=tag:{entity_tag}", second)
    assert elsewhere.image().session_id == tagged.status().session_id


@everywhere
def test_stream_starts_at_a_given_position_and_its_term_id_wraps(link):
    channel, last = udp_channel(), 2**31 - 1
    start = f"init-term-id={last - 100_000}|term-id={last - 1}|term-offset=4096"
    publication, subscription = link.open(f"{channel}|{start}|term-length=64k", channel)

    deliver(publication, subscription)

    image = subscription.image()
    assert image.initial_term_id == last - 100_000
    assert image.join_position == 99_999 * TERM_LENGTH + 4096
    assert image.position == publication.flush()


@everywhere
def test_closed_publication_repairs_loss_while_it_lingers(link, relay):
    publication, subscription = link.open(f"{relay.entry}|linger=60s", relay.exit)
    relay.drop = lambda datagram: datagram.type == DATA
    publication.send(5)
    publication.flush()

    publication.close()

    def ends():
        return [heartbeat for heartbeat in relay.seen(HEARTBEAT) if heartbeat.flags & 0x20]

    # Ten heartbeats take a second, twice the driver's own linger setting.
    wait_for(lambda: len(ends()) >= 10, "heartbeats after the end")
    relay.mend()
    subscription.expect(5)
    assert subscription.await_departure().at_end


@everywhere
def test_eos_false_ends_a_stream_without_saying_so(link):
    channel = udp_channel()
    publication, subscription = link.open(f"{channel}|eos=false", channel)
    deliver(publication, subscription, count=5)

    publication.close()

    assert not subscription.await_departure().at_end


@everywhere
def test_receiver_window_is_advertised(link, relay):
    deliver(*link.open(relay.entry, f"{relay.exit}|rcv-wnd=8k|cc=static"), count=50)

    assert {status.int32(24) for status in relay.seen(STATUS)} - {0} == {8192}


@everywhere
def test_send_and_receive_timestamps(link):
    channel = udp_channel()
    publication, subscription = link.open(
        f"{channel}|channel-snd-ts-offset=reserved", f"{channel}|channel-rcv-ts-offset=16"
    )
    before = time.time_ns()

    deliver(publication, subscription, count=1, lengths=(64, 64))

    sent, received, untouched = subscription.status().stamps
    slack = 50_000_000  # Stock's clock is sampled, so it may be a little off the kernel's.
    assert before - slack < sent < received + slack < time.time_ns() + 2 * slack
    assert untouched == 0


@on_our_driver
def test_media_receive_timestamp(link):
    channel = udp_channel()
    publication, subscription = link.open(channel, f"{channel}|media-rcv-ts-offset=24")
    before = time.time_ns()

    deliver(publication, subscription, count=1, lengths=(64, 64))

    assert before <= subscription.status().stamps[2] <= time.time_ns()


@everywhere
def test_reserved_value_travels_with_the_message(link):
    publication, subscription = link.open(udp_channel())

    deliver(publication, subscription, count=7, lengths=(64, 64))

    assert subscription.status().stamps[0] == 6  # Every third message carries its sequence number.
