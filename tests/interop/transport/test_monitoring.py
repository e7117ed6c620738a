"""Counters, the error log and the loss report, as stock's clients and tools read them."""

import re

import pytest

from harness import stock, udp_channel, wait_for
from interop.transport.rig import drivers
from interop.transport.rig.links import TWO_DRIVERS, on, on_one_driver, on_our_driver
from interop.transport.rig.peers import Refused, deliver
from interop.transport.rig.relay import DATA


def lose_one_datagram(link, relay):
    publication, subscription = link.open(relay.entry, relay.exit)
    relay.drop = lambda datagram: datagram.type == DATA and not relay.dropped
    deliver(publication, subscription, count=20, lengths=(992, 992))
    return publication, subscription


def run_tool(processes, link, name, *arguments):
    properties = {"aeron.dir": link.receiving_driver.dir}
    command = stock.java(f"io.aeron.samples.{name}", *arguments, properties=properties)
    return processes.run(command).stdout


@on_one_driver
def test_static_counter_outlives_its_client(link):
    first = link.sender.peer.connect(link.sending_driver)
    counter = first.add_counter(1002, "lasting", static_id=link.stream)
    counter.set(7)
    counter_id, client_id = counter.status().id, first.status().id
    first.close()
    wait_for(lambda: not link.sender.counters(owner_id=client_id), "the client to be released")

    again = link.sender.add_counter(1002, "ignored", static_id=link.stream).status()

    assert (again.id, again.value) == (counter_id, 7)
    [seen] = link.sender.counters(id=counter_id)
    assert (seen.label, seen.owner_id, seen.registration_id) == ("lasting", -1, link.stream)


@on(TWO_DRIVERS)
def test_system_counters_count_traffic(link, relay):
    sending = (
        drivers.BYTES_SENT,
        drivers.NAKS_RECEIVED,
        drivers.STATUS_MESSAGES_RECEIVED,
        drivers.HEARTBEATS_SENT,
        drivers.RETRANSMITS_SENT,
    )
    receiving = (
        drivers.BYTES_RECEIVED,
        drivers.NAKS_SENT,
        drivers.STATUS_MESSAGES_SENT,
        drivers.HEARTBEATS_RECEIVED,
    )
    watched = [(link.sender, id) for id in sending] + [(link.receiver, id) for id in receiving]
    before = {(client, id): client.system_counter(id) for client, id in watched}

    lose_one_datagram(link, relay)

    def unmoved():
        return [id for (client, id), value in before.items() if client.system_counter(id) == value]

    wait_for(lambda: not unmoved(), "every counter to rise")


def describe_counters(rig, client_kind, driver_kind, channel):
    """The type and label of each counter that a dynamic stream has, with its numbers blanked."""
    client = rig.peer(client_kind).connect(rig.driver(driver_kind))
    publication = client.publish(f"{channel}|control-mode=dynamic|fc=min", 1)
    deliver(publication, client.subscribe(f"{channel}|endpoint=127.0.0.1:0|cc=cubic", 1), count=5)
    counters = client.counters()
    client.close()
    # Past the first colon, a system counter's label tells of the driver's version and settings.
    system = [(c.id, c.label.partition(":")[0]) for c in counters if c.type_id == 0]
    streams = [c for c in counters if c.type_id in range(1, 100) and channel in c.label]
    return system, sorted((c.type_id, re.sub(r"-?\d+", "N", c.label).strip()) for c in streams)


def test_counters_have_the_ids_and_labels_of_stocks(rig):
    ours, theirs = (
        describe_counters(rig, stock.BASELINE, kind, udp_channel().replace("endpoint", "control"))
        for kind in ("longeron", "stock")
    )

    assert len(theirs[1]) > 10
    assert ours[0][:-2] == theirs[0]
    assert [id for id, _ in ours[0][-2:]] == [44, 45]  # As in later releases of Aeron.
    assert ours[1] == theirs[1]


@on_our_driver
def test_aeron_stat_shows_our_counters(link, processes):
    channel = udp_channel()
    publication, subscription = link.open(channel)
    deliver(publication, subscription)
    position = publication.flush()
    wait_for(lambda: link.sender.stream_counter("snd-pos", publication.id) == position)

    report = run_tool(processes, link, "AeronStat", "watch=false")

    assert f"pid {link.sending_driver.process.pid}" in report
    assert re.search(r"^ *0: +[1-9][\d,]* - Bytes sent$", report, re.MULTILINE)
    session = publication.status().session_id
    assert f"{position:,} - snd-pos: {publication.id} {session} {link.stream} {channel}" in report


@on_our_driver
def test_error_stat_shows_our_errors(link, processes):
    for _ in range(3):
        with pytest.raises(Refused):
            link.publish("aeron:ipc?term-length=77777")

    report = run_tool(processes, link, "ErrorStat")

    assert re.search(r"^3 observations from .*\n.*77777", report, re.MULTILINE), report


@pytest.mark.parametrize("media", ["ipc", "udp"])
def test_a_rejected_image_is_in_the_publishers_error_log_as_in_stocks(
    rig, own_rig, processes, media
):
    def outcome(kind):
        driver = own_rig().driver(kind)
        client = rig.peer(stock.BASELINE).connect(driver)
        channel = "aeron:ipc" if media == "ipc" else udp_channel()
        subscription = client.subscribe(channel, 1)
        deliver(client.publish(channel, 1), subscription, count=1)
        subscription.reject("wrong-schema")
        client.until(lambda status: status.publication_errors, "an error")
        errors = client.system_counter(drivers.ERRORS)
        client.close()
        tool = stock.java("io.aeron.samples.ErrorStat", properties={"aeron.dir": driver.dir})
        lines = [line for line in processes.run(tool).stdout.splitlines() if "wrong-schema" in line]
        return errors > 0, {"WARN" in line for line in lines}

    assert outcome("longeron") == outcome("stock")


@on_our_driver
def test_loss_stat_shows_our_losses(link, relay, processes):
    _, subscription = lose_one_datagram(link, relay)
    image = subscription.image()

    report = run_tool(processes, link, "LossStat")

    [row] = [line.split(",") for line in report.splitlines() if relay.exit in line]
    assert row[:2] == ["1", "1024"]
    assert row[4:] == [str(image.session_id), str(link.stream), relay.exit, image.source]
