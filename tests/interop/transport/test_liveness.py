"""What survivors see when a client or a driver dies, restarts or is asked to stop."""

import signal

import pytest

from harness import udp_channel, wait_for
from interop.transport.rig.drivers import CLIENT_TIMEOUTS, UNBLOCKED_PUBLICATIONS
from interop.transport.rig.links import TWO_DRIVERS, on, on_one_driver
from interop.transport.rig.peers import Refused, deliver

IMPATIENT = {"aeron.client.liveness.timeout": "3s", "aeron.publication.unblock.timeout": "3100ms"}
ALIGNED = (992, 992)  # Every lap has its frames at the same offsets, and 192 of them.
ALLOW_TERMINATION = {
    "aeron.driver.termination.validator": "io.aeron.driver.DefaultAllowTerminationValidator"
}


@on_one_driver
def test_publisher_killed_in_a_claim_is_unblocked(own_link, own_rig, sides):
    link = own_link(IMPATIENT)
    victim = own_rig().peer(sides[0].client)
    client = victim.connect(link.sending_driver)
    streams = []
    for channel in "aeron:ipc", udp_channel():
        subscription, survivor = link.subscribe(channel), link.publish(channel, exclusive=False)
        deliver(survivor, subscription, count=5)
        client.publish(channel, link.stream, exclusive=False).abandon_claim()
        streams.append((survivor, subscription))

    victim.process.kill()

    for survivor, _ in streams:
        survivor.send(100)
    for _, subscription in streams:
        subscription.expect(105)
    wait_for(lambda: link.sender.system_counter(UNBLOCKED_PUBLICATIONS) == 2, "two unblocks")


@on_one_driver
def test_client_paused_past_its_timeout_reads_nothing_of_a_later_lap(own_link, own_rig, sides):
    link = own_link(IMPATIENT)
    victim = own_rig().peer(sides[0].client)
    client = victim.connect(link.sending_driver)
    streams = []
    for channel in "aeron:ipc", udp_channel():
        paused, keen = client.subscribe(channel, link.stream), link.subscribe(channel)
        publication = link.publish(channel)
        deliver(publication, paused, keen, count=5, lengths=ALIGNED)
        streams.append((publication, paused, keen))

    victim.process.signal(signal.SIGSTOP)
    for publication, _, keen in streams:
        deliver(publication, keen, count=10 * 192 + 20, lengths=ALIGNED)
    victim.process.signal(signal.SIGCONT)

    for _, paused, _ in streams:
        status = paused.until(lambda s: not s.images, "its image to go")
        assert status.damaged == 0
        assert [(tally.next, tally.count) for tally in status.writers] == [(5, 5)]


@on_one_driver
def test_dead_client_loses_what_it_held(own_link, own_rig, sides):
    link = own_link(IMPATIENT)
    victim = own_rig().peer(sides[0].client)
    client = victim.connect(link.sending_driver)
    client_id = client.status().id
    counter_id = client.add_counter(1001, "doomed").status().id
    outgoing, incoming = udp_channel(), udp_channel()
    reader, writer = link.subscribe(outgoing), link.publish(incoming)
    deliver(client.publish(outgoing, link.stream), reader, count=5)
    deliver(writer, client.subscribe(incoming, link.stream), count=5)

    victim.process.kill()

    assert reader.await_departure().at_end
    writer.await_connection(False)
    link.sender.until(lambda s: [counter_id, False] in s.counter_events, "its counter to go")
    assert link.sender.system_counter(CLIENT_TIMEOUTS) == 1
    writer.close()
    wait_for(lambda: not link.sender.counters(owner_id=client_id), "its counters to be freed")
    wait_for(lambda: not link.sending_driver.log_files(), "its log buffers to be deleted")


@on_one_driver
@pytest.mark.parametrize("fate", ["stopped", "killed", "restarted"])
def test_client_notices_the_end_of_its_driver(rig, own_rig, sides, fate):
    peer = rig.peer(sides[0].client)
    driver = own_rig({"aeron.dir.delete.on.start": True}).driver(sides[0].driver)
    client = peer.connect(driver, timeout_ms=3000)
    deliver(client.publish("aeron:ipc", 1), client.subscribe("aeron:ipc", 1), count=5)

    if fate == "stopped":
        driver.stop()
    else:
        driver.process.kill()
    if fate == "restarted":
        driver.start()

    client.until(lambda status: status.closed and status.errors, "the client to give up")
    with pytest.raises(Refused):
        client.publish("aeron:ipc", 2)
    client.close()
    if fate == "restarted":
        client = peer.connect(driver)
        deliver(client.publish("aeron:ipc", 1), client.subscribe("aeron:ipc", 1), count=5)
        client.close()


@on(TWO_DRIVERS)
def test_sender_carries_on_with_a_restarted_receiver(rig, own_rig, sides):
    channel = udp_channel()
    sender = rig.peer(sides[0].client).connect(rig.driver(sides[0].driver))
    driver = own_rig({"aeron.dir.delete.on.start": True}).driver(sides[1].driver)
    before = rig.peer(sides[1].client).connect(driver)
    publication = sender.publish(channel, 1)
    deliver(publication, before.subscribe(channel, 1), count=50)

    driver.process.kill()
    before.close()
    driver.start()

    after = rig.peer(sides[1].client).connect(driver)
    subscription = after.subscribe(channel, 1)
    assert subscription.image().join_position == publication.flush()
    publication.send(50)
    subscription.expect(100, first=50)
    after.close()
    sender.close()


@on_one_driver
def test_terminate_stops_a_driver_that_allows_it(rig, own_rig, sides):
    driver = own_rig(ALLOW_TERMINATION).driver(sides[0].driver)

    rig.peer(sides[0].client).terminate(driver)

    driver.process.wait(status=0)


@on_one_driver
def test_terminate_is_refused_by_default(link):
    link.sender.peer.terminate(link.sending_driver)

    deliver(*link.open(udp_channel()))  # Commands are handled in order, so it has been heard.
