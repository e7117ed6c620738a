"""A subscription that resumes, as a standing recording's does, and a stock sender or receiver."""

from harness import udp_channel, wait_for
from interop.transport.rig.drivers import INVALID_PACKETS
from interop.transport.rig.links import TWO_DRIVERS, on
from interop.transport.rig.peers import deliver

from_stock = on({"stock_to_longeron": TWO_DRIVERS["stock_to_longeron"]})

FIXED = "session-id=5|init-term-id=9|term-id=9"
FRAME = 1024
ALIGNED = (FRAME - 32, FRAME - 32)  # 64 to a term, of which stock resends the last 40.


def resuming(channel, points="none"):
    return f"{channel}|longeron-record=true|longeron-resume={points}"


def send_unheard(link, publication, spy, count):
    deliver(publication, spy, count=count, lengths=ALIGNED)
    position = publication.flush()
    wait_for(lambda: link.sender.stream_counter("snd-pos", publication.id) == position, "snd-pos")


@from_stock
def test_stock_sender_resends_what_a_restarted_receiver_missed(link, own_rig):
    rig, channel = own_rig(), udp_channel()
    driver = rig.driver("longeron")
    spy = link.sender.subscribe(f"aeron-spy:{channel}", link.stream)
    publication = link.publish(f"{channel}|ssc=true|{FIXED}|term-offset=0")
    before = rig.peer("c").connect(driver).subscribe(resuming(channel), link.stream)
    deliver(publication, before, count=100, lengths=ALIGNED)

    driver.process.kill()
    rig.peer("c").process.kill()
    send_unheard(link, publication, spy, 36)
    driver.start()
    client = rig.peer("c").connect(driver)
    after = client.subscribe(resuming(channel, f"5:9:{100 * FRAME}"), link.stream)

    after.expect(136, first=100)
    publication.send(300, lengths=ALIGNED)
    after.expect(436, first=100)
    assert link.sender.system_counter(INVALID_PACKETS) == 0


@from_stock
def test_late_recorder_gets_the_term_that_a_stock_sender_is_in(link):
    channel = udp_channel()
    spy = link.sender.subscribe(f"aeron-spy:{channel}", link.stream)
    publication = link.publish(f"{channel}|ssc=true")
    send_unheard(link, publication, spy, 64 + 30)

    link.subscribe(resuming(channel)).expect(94, first=64)


@from_stock
def test_stock_publisher_that_began_in_mid_term_is_joined_there(link):
    channel = udp_channel()
    publication, subscription = link.open(f"{channel}|{FIXED}|term-offset=4096", resuming(channel))

    assert subscription.image().position == 4096
    deliver(publication, subscription)


@on({"longeron_to_stock": TWO_DRIVERS["longeron_to_stock"]})
def test_stock_receiver_sees_nothing_of_a_recorder_beside_it(link):
    publication = link.publish("aeron:udp?control-mode=manual")
    theirs, ours = udp_channel(), udp_channel()
    subscription = link.subscribe(theirs)
    recorder = link.sender.subscribe(resuming(ours), link.stream)
    publication.add_destination(theirs)
    subscription.image()
    publication.add_destination(ours)
    deliver(publication, subscription, recorder, count=10, lengths=ALIGNED)
    recorder.close()
    deliver(publication, subscription, count=80, lengths=ALIGNED)
    session = subscription.image().session_id
    publication.close()
    subscription.await_departure()

    recorder = link.sender.subscribe(resuming(ours), link.stream)

    recorder.expect(90)
    assert recorder.await_departure().session_id == session
    assert len(subscription.status().departed) == 1
    assert subscription.status().images == []
    assert link.receiver.system_counter(INVALID_PACKETS) == 0
