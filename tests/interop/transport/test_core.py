"""What every application does. These also run with older stock clients."""

import random

import pytest

from harness import udp_channel, wait_for
from interop.transport.rig.drivers import TERM_LENGTH
from interop.transport.rig.links import OLDER_CLIENTS, ONE_DRIVER, TWO_DRIVERS, on
from interop.transport.rig.peers import Refused, deliver
from interop.transport.rig.relay import DATA, NAK

everywhere = on(ONE_DRIVER, TWO_DRIVERS, OLDER_CLIENTS)
on_one_driver = on(ONE_DRIVER, OLDER_CLIENTS)


@everywhere
def test_unicast_stream_arrives_whole_and_then_ends(link):
    publication, subscription = link.open(udp_channel())
    deliver(publication, subscription, count=1000)
    end = publication.flush()
    assert end > 20 * TERM_LENGTH
    session_id = publication.status().session_id

    publication.close()

    image = subscription.await_departure()
    assert (image.session_id, image.position, image.at_end) == (session_id, end, True)
    assert image.source.startswith("127.0.0.1:")


@on_one_driver
def test_ipc_stream_arrives_whole_and_then_ends(link):
    publication, subscription = link.open("aeron:ipc")
    deliver(publication, subscription, count=1000)
    end = publication.flush()

    publication.close()

    image = subscription.await_departure()
    assert (image.source, image.position, image.at_end) == ("aeron:ipc", end, True)


@everywhere
def test_lost_datagrams_are_sent_again(link, relay):
    chance = random.Random(1)
    relay.drop = lambda datagram: chance.random() < 0.05
    publication, subscription = link.open(relay.entry, relay.exit)

    deliver(publication, subscription, count=150)

    assert relay.dropped[DATA] > 0
    assert relay.seen(NAK)


@everywhere
def test_slow_subscriber_holds_the_publisher_back(link):
    publication, subscription = link.open(udp_channel())
    subscription.pause()

    publication.send(300)
    link.settle()
    assert publication.await_refusal("back pressure").position < 2 * TERM_LENGTH

    subscription.resume()
    subscription.expect(300)


@everywhere
def test_publication_is_connected_only_while_someone_subscribes(link):
    channel = udp_channel()
    publication = link.publish(channel)
    publication.send(10)
    assert publication.await_refusal("not connected").sent == 0

    subscription = link.subscribe(channel)
    subscription.expect(10)

    subscription.close()
    publication.await_connection(False)


@on_one_driver
def test_spy_reads_beside_a_network_subscriber(link):
    channel = udp_channel()
    spy = link.subscribe(f"aeron-spy:{channel}")
    publication = link.publish(channel)
    assert spy.image().source == "aeron:ipc"
    assert not publication.status().connected

    deliver(publication, spy, link.subscribe(channel))


@on_one_driver
def test_spy_alone_connects_a_publication_with_ssc(link):
    channel = udp_channel("ssc=true")
    deliver(*link.open(channel, f"aeron-spy:{channel}"))


@on_one_driver
@pytest.mark.parametrize("medium", ["ipc", "udp"])
def test_concurrent_publications_share_a_session_and_exclusive_ones_do_not(link, medium):
    channel = "aeron:ipc" if medium == "ipc" else udp_channel()
    subscription = link.subscribe(channel)
    publications = [
        link.publish(channel, exclusive=False),
        link.receiver.publish(channel, link.stream, exclusive=False),
        link.publish(channel),
        link.publish(channel),
    ]
    sessions = [publication.status().session_id for publication in publications]
    assert sessions[0] == sessions[1]
    assert {image.session_id for image in subscription.await_images(3)} == set(sessions)

    for writer, publication in enumerate(publications):
        publication.send(200, writer)
    for writer in range(len(publications)):
        subscription.expect(200, writer)


@on_one_driver
@pytest.mark.parametrize(
    ("channel", "named"),
    [("aeron:tcp?endpoint=localhost:1", "(?i)tcp|media"), ("aeron:ipc?term-length=65537", "65537")],
    ids=["medium", "term_length"],
)
def test_bad_channel_is_refused_and_the_client_carries_on(link, channel, named):
    with pytest.raises(Refused, match=named):
        link.publish(channel)

    deliver(*link.open("aeron:ipc"), count=10)


@on_one_driver
def test_user_counter_is_seen_by_other_clients_until_it_is_closed(link):
    counter = link.sender.add_counter(1001, "orders")
    counter.set(42)
    counter_id = counter.status().id

    link.receiver.until(lambda s: [counter_id, True] in s.counter_events, "the counter")
    [seen] = link.receiver.counters(id=counter_id)
    assert (seen.type_id, seen.label, seen.value) == (1001, "orders", 42)
    assert seen.owner_id == link.sender.status().id

    counter.close()
    link.receiver.until(lambda s: [counter_id, False] in s.counter_events, "the counter to go")
    wait_for(lambda: not link.receiver.counters(registration_id=seen.registration_id, type_id=1001))
