"""Which receivers a sender waits for, and how a receiver sizes its window."""

from harness import udp_channel, wait_for
from interop.transport.rig.drivers import WINDOW
from interop.transport.rig.links import everywhere
from interop.transport.rig.peers import deliver
from interop.transport.rig.relay import DATA, RTT, STATUS


def group(link, strategy):
    return link.publish(f"aeron:udp?control-mode=manual|fc={strategy}")


def join(link, publication, *parameters):
    """Adds a receiver: each endpoint counts as one, even in the same driver."""
    channel = udp_channel()
    subscription = link.subscribe("|".join([channel, *parameters]))
    publication.add_destination(channel)
    subscription.image()
    return subscription


def await_tracked(link, publication, count):
    wait_for(
        lambda: link.sender.stream_counter("fc-receivers", publication.id) == count,
        f"flow control to track {count} receivers",
    )


def assert_waits_for(link, publication, slow, fast):
    slow.pause()
    publication.send(300)
    fast.await_message(1)
    link.settle()
    assert fast.image().position <= WINDOW

    slow.resume()
    slow.expect(300)
    fast.expect(300)


@everywhere
def test_max_leaves_a_slow_receiver_behind(link):
    publication = group(link, "max")
    slow, fast = join(link, publication), join(link, publication)
    slow.pause()

    deliver(publication, fast)

    assert slow.received() == 0


@everywhere
def test_min_waits_for_the_slowest_receiver(link):
    publication = group(link, "min")
    slow, fast = join(link, publication), join(link, publication)
    await_tracked(link, publication, 2)

    assert_waits_for(link, publication, slow, fast)


@everywhere
def test_joining_a_min_group_does_not_stall_it(link):
    # After a request for SETUP, a sender waits this long for a newcomer, so none may be spurious.
    publication = group(link, "min,t:600s")
    receivers = join(link, publication), join(link, publication)
    link.settle()

    deliver(publication, *receivers)


@everywhere
def test_tagged_waits_only_for_receivers_with_its_tag(link):
    publication = group(link, "tagged,g:7")
    slow, fast = join(link, publication, "gtag=7"), join(link, publication, "gtag=7")
    for outsider in join(link, publication, "gtag=8"), join(link, publication):
        outsider.pause()
    await_tracked(link, publication, 2)

    assert_waits_for(link, publication, slow, fast)


@everywhere
def test_group_connects_only_at_its_minimum_size(link):
    publication = group(link, "tagged,g:7/2")
    first = join(link, publication, "gtag=7")
    join(link, publication)
    await_tracked(link, publication, 1)
    link.settle()
    assert not publication.status().connected

    second = join(link, publication, "gtag=7")
    deliver(publication, first, second)

    second.close()
    publication.await_connection(False)


@everywhere
def test_silent_receiver_is_dropped_after_the_group_timeout(link, relay):
    publication = group(link, "min,t:1500ms")
    link.subscribe(relay.exit)
    publication.add_destination(relay.entry)
    other = join(link, publication)
    await_tracked(link, publication, 2)

    relay.cut()

    deliver(publication, other)
    await_tracked(link, publication, 1)


@everywhere
def test_cubic_measures_the_round_trip_and_backs_off_on_loss(link, relay):
    publication, subscription = link.open(relay.entry, f"{relay.exit}|cc=cubic")
    image_id = subscription.image().correlation_id

    def windows():
        return [status.int32(24) for status in relay.seen(STATUS)]

    deliver(publication, subscription, count=50)
    wait_for(lambda: any(probe.flags == 0 for probe in relay.seen(RTT)), "a reply to a probe")
    wait_for(lambda: link.receiver.stream_counter("rcv-cc-cubic-rtt", image_id), "a round trip")
    wait_for(lambda: windows()[-1] > WINDOW - 1408, "the window to open")
    before = len(windows())

    relay.drop = lambda datagram: datagram.type == DATA and not relay.dropped
    deliver(publication, subscription, count=50)

    assert min(windows()[before:]) <= 0.8 * WINDOW
