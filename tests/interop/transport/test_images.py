"""The ways in which a subscriber and a stream part before its end."""

import pytest

from harness import udp_channel, wait_for
from interop.transport.rig import drivers
from interop.transport.rig.links import everywhere, on_one_driver
from interop.transport.rig.peers import deliver
from interop.transport.rig.relay import DATA, HEARTBEAT, NAK

IMAGE_REJECTED = 13
UNFRAGMENTED = (1000, 1300)  # So that losing a datagram or an image never splits a message.
UNTETHERED = "untethered-window-limit-timeout=200ms|untethered-resting-timeout=200ms"


def assert_let_go_and_taken_back(link, sending_channel, receiving_channel):
    publication, steady = link.open(sending_channel, receiving_channel)
    slow = link.subscribe(f"{receiving_channel}|tether=false")
    slow.image()
    slow.pause()

    deliver(publication, steady, lengths=UNFRAGMENTED)

    assert slow.await_departure().position == 0
    near_the_end = publication.flush() - drivers.WINDOW // 2
    slow.until(lambda s: s.images and s.images[0].position > near_the_end, "a current image")
    slow.resume()
    deliver(publication, steady, count=5, lengths=UNFRAGMENTED)
    assert slow.await_message(305).first > 200


@everywhere
def test_slow_untethered_subscriber_is_let_go_and_taken_back(link):
    channel = udp_channel(UNTETHERED)
    assert_let_go_and_taken_back(link, channel, channel)


@on_one_driver
@pytest.mark.parametrize("reader", ["ipc", "spy"])
def test_slow_untethered_local_subscriber_is_let_go_and_taken_back(link, reader):
    channel = f"aeron:ipc?{UNTETHERED}" if reader == "ipc" else udp_channel(UNTETHERED, "ssc=true")
    prefix = "aeron-spy:" if reader == "spy" else ""
    assert_let_go_and_taken_back(link, channel, prefix + channel)


@everywhere
def test_unreliable_subscriber_skips_what_is_lost(link, relay):
    publication, subscription = link.open(relay.entry, f"{relay.exit}|reliable=false")
    fills = link.receiver.system_counter(drivers.LOSS_GAP_FILLS)
    deliver(publication, subscription, count=10, lengths=UNFRAGMENTED)

    relay.drop = lambda datagram: datagram.type == DATA and not relay.dropped
    publication.send(10, lengths=UNFRAGMENTED)

    assert subscription.await_message(20).count == 19
    assert relay.seen(NAK) == []
    wait_for(lambda: link.receiver.system_counter(drivers.LOSS_GAP_FILLS) > fills, "a gap fill")


@everywhere
def test_timed_out_image_comes_back_unless_rejoin_is_false(link, relay):
    publication, rejoining = link.open(relay.entry, relay.exit)
    other_stream = link.stream + 1
    staying_out = link.receiver.subscribe(f"{relay.exit}|rejoin=false", other_stream)
    deliver(link.sender.publish(relay.entry, other_stream), staying_out, count=5)
    deliver(publication, rejoining, count=5)

    relay.cut()
    assert not rejoining.await_departure().at_end
    staying_out.await_departure()
    relay.mend()

    assert rejoining.image().join_position == publication.flush()
    deliver(publication, rejoining, count=5)
    enough = len(relay.seen(HEARTBEAT)) + 10
    wait_for(lambda: len(relay.seen(HEARTBEAT)) > enough, "chances to rejoin")
    assert staying_out.status().images == []


def assert_revoke_ends_the_stream_at_once(link, channel):
    publication, subscription = link.open(channel)
    revoked = link.sender.system_counter(drivers.PUBLICATIONS_REVOKED)
    subscription.pause()
    publication.send(5)
    publication.flush()

    publication.revoke()

    image = subscription.await_departure()
    assert (image.revoked, image.position) == (True, 0)
    wait_for(lambda: link.sender.system_counter(drivers.PUBLICATIONS_REVOKED) == revoked + 1)


@everywhere
def test_revoked_publication_ends_at_once(link):
    assert_revoke_ends_the_stream_at_once(link, udp_channel())


@on_one_driver
def test_revoked_ipc_publication_ends_at_once(link):
    assert_revoke_ends_the_stream_at_once(link, "aeron:ipc")


def reject(link, publication, subscription):
    """Rejects the image, and returns what its publisher is told."""
    rejected = link.receiver.system_counter(drivers.IMAGES_REJECTED)
    subscription.reject("wrong-schema")

    error = link.sender.until(lambda s: s.publication_errors, "an error").publication_errors[0]
    assert (error.code, error.reason) == (IMAGE_REJECTED, "wrong-schema")
    assert error.stream_registration_id == publication.id
    assert error.session_id == publication.status().session_id
    wait_for(lambda: link.receiver.system_counter(drivers.IMAGES_REJECTED) == rejected + 1)
    publication.await_connection(False)
    return error


@everywhere
def test_rejected_image_sends_its_publisher_an_error_frame(link):
    channel = udp_channel()
    subscription = link.subscribe(f"{channel}|gtag=5")
    publication = link.publish("aeron:udp?control-mode=manual")
    destination_id = publication.add_destination_for_id(channel)
    deliver(publication, subscription, count=5)
    sent = link.receiver.system_counter(drivers.ERROR_FRAMES_SENT)
    received = link.sender.system_counter(drivers.ERROR_FRAMES_RECEIVED)

    error = reject(link, publication, subscription)

    assert (error.destination_id, error.group_tag) == (destination_id, 5)
    assert link.receiver.system_counter(drivers.ERROR_FRAMES_SENT) > sent
    assert link.sender.system_counter(drivers.ERROR_FRAMES_RECEIVED) > received


@on_one_driver
def test_rejected_ipc_image_tells_its_publisher(link):
    publication, subscription = link.open("aeron:ipc")

    error = reject(link, publication, subscription)

    assert (error.destination_id, error.group_tag) == (-1, -1)
    subscription.await_departure()
