"""Multi-destination publications and subscriptions, and response channels."""

from harness import free_port, udp_channel, wait_for
from interop.transport.rig.links import everywhere, on_one_driver
from interop.transport.rig.peers import deliver
from interop.transport.rig.relay import DATA

MANUAL = "aeron:udp?control-mode=manual"


def await_destinations(link, publication, count):
    wait_for(
        lambda: link.sender.stream_counter("mdc-num-dest", publication.id) == count,
        f"{count} destinations",
    )


@everywhere
def test_manual_destinations_are_added_and_removed(link):
    channels = [udp_channel() for _ in range(3)]
    kept, by_address, by_id = (link.subscribe(channel) for channel in channels)
    publication = link.publish(f"{MANUAL}|fc=min,g:/1,t:1s")
    publication.add_destination(channels[0])
    publication.add_destination(channels[1])
    destination_id = publication.add_destination_for_id(channels[2])
    deliver(publication, kept, by_address, by_id, count=10)

    publication.remove_destination(channels[1])
    publication.remove_destination_by_id(destination_id)
    await_destinations(link, publication, 1)

    deliver(publication, kept, count=5)
    assert (by_address.received(), by_id.received()) == (10, 10)


@everywhere
def test_dynamic_destinations_join_by_themselves(link):
    publication = link.publish("aeron:udp?control=127.0.0.1:0|control-mode=dynamic|fc=min,g:/2")
    control = f"control={publication.address()}"
    first = link.subscribe(udp_channel(control))
    second = link.subscribe(f"aeron:udp?{control}|control-mode=dynamic")
    deliver(publication, first, second)
    position = publication.flush()

    late = link.subscribe(f"aeron:udp?endpoint=localhost:0|{control}")
    assert late.image().join_position == position
    await_destinations(link, publication, 3)

    deliver(publication, first, second, count=5)
    late.expect(305, first=300)


@everywhere
def test_subscription_takes_separate_streams_from_its_destinations(link):
    subscription = link.subscribe(MANUAL)
    channels = [udp_channel(), udp_channel()]
    for channel in channels:
        subscription.add_destination(channel)
    first, second = (link.publish(channel) for channel in channels)
    subscription.await_images(2)

    deliver(first, subscription, writer=0)
    deliver(second, subscription, writer=1)


@everywhere
def test_subscription_merges_one_stream_from_two_paths(link, relay):
    direct = udp_channel()
    subscription = link.subscribe(MANUAL)
    publication = link.publish(MANUAL)
    for sending, receiving in (relay.entry, relay.exit), (direct, direct):
        subscription.add_destination(receiving)
        publication.add_destination(sending)
    subscription.until(lambda s: [image.transports for image in s.images] == [2], "two transports")
    deliver(publication, subscription, count=100)

    relay.drop = lambda datagram: datagram.type == DATA
    deliver(publication, subscription, count=100)

    relay.mend()
    subscription.remove_destination(direct)
    deliver(publication, subscription, count=100)
    subscription.until(lambda s: [image.transports for image in s.images] == [1], "one transport")
    assert subscription.status().departed == []


@on_one_driver
def test_subscription_takes_ipc_and_spy_destinations(link):
    channel = udp_channel("ssc=true")
    subscription = link.subscribe(MANUAL)
    subscription.add_destination("aeron:ipc")
    subscription.add_destination(f"aeron-spy:{channel}")
    local, spied = link.publish("aeron:ipc"), link.publish(channel)
    subscription.await_images(2)
    deliver(local, subscription, writer=0)
    deliver(spied, subscription, writer=1)

    subscription.remove_destination("aeron:ipc")

    assert subscription.await_departure().session_id == local.status().session_id


def converse(link, request_channel, response_channel):
    """Two requesters on the sending side each get their own responses, and only those."""
    requests = link.subscribe(request_channel)
    separator = "|" if "?" in request_channel else "?"
    conversations = []
    for writer in range(2):
        responses = link.sender.subscribe(response_channel, link.stream + 1)
        asking = link.publish(f"{request_channel}{separator}response-correlation-id={responses.id}")
        session_id = asking.status().session_id
        [image] = [i for i in requests.await_images(writer + 1) if i.session_id == session_id]
        deliver(asking, requests, count=5, writer=writer)
        reply_to = f"{response_channel}|response-correlation-id={image.correlation_id}"
        conversations.append((link.receiver.publish(reply_to, link.stream + 1), responses))

    for writer, (answering, responses) in enumerate(conversations):
        deliver(answering, responses, count=100, writer=writer)
    assert [responses.received() for _, responses in conversations] == [100, 100]


@everywhere
def test_response_channel_reaches_only_the_requester(link):
    converse(
        link, udp_channel(), f"aeron:udp?control-mode=response|control=localhost:{free_port()}"
    )


@on_one_driver
def test_ipc_response_channel_reaches_only_the_requester(link):
    converse(link, "aeron:ipc", "aeron:ipc?control-mode=response")
