"""Three hosts capture one paced, numbered feed through seeded faults, with nobody's help.

The first publishes by multicast and records itself; the other two record from the network. The feed
waits for no receiver, so a host that is out falls behind in earnest. An outage's length is a count
of messages, so whether it fits the sender's log does not depend on this machine's speed.

LONGERON_SOAK_FAULTS and LONGERON_SOAK_SEED choose a longer run, or another.
"""

import collections
import contextlib
import json
import os
import random
import signal
import time

import pytest

from harness import wait_for
from harness.hosts import Network
from harness.small_disk import SmallDisk

FAULTS = int(os.environ.get("LONGERON_SOAK_FAULTS", "14"))
SEED = int(os.environ.get("LONGERON_SOAK_SEED", "1"))

STREAM = 7
CHANNEL = "aeron:udp?endpoint=239.1.1.1:4000"
FRAME = 256
TERM = 256 * 1024 // FRAME  # In messages, as the harness sets it.
RATE = 4000  # Messages a second.
BURST = 20

SETTINGS = {
    "aeron.image.liveness.timeout": "1s",
    "aeron.publication.connection.timeout": "500ms",
    "aeron.archive.low.storage.space.threshold": 0,
}


def line(number):
    return f"{number:0{FRAME - 32}d}\n".encode()


class Recorder:
    """A server on a host of its own, with a disk of its own."""

    def __init__(self, serve, processes, host, record):
        self.host = host
        self.disk = SmallDisk(processes, f"{16 + FAULTS // 2}m", host.prefix)
        self.server = serve(
            "--record",
            record,
            archive_dir=self.disk.path / "archive",
            prefix=self.disk.prefix,
            settings=SETTINGS,
        )
        self.may_lack = set()  # What was sent during its outages that outlasted the sender's log.

    def recordings(self):
        return self.server.json("list", "--stream", STREAM)

    def reach(self, session):
        ends = [r["recorded_position"] for r in self.recordings() if r["session_id"] == session]
        return max(ends, default=0)

    def messages(self):
        """Each one's number, session, and the position at which it ends."""
        done = self.server.run("replay", "--stream", STREAM, "--skip-gaps", "--format", "json")
        parsed = map(json.loads, done.stdout.splitlines())
        return [(int(m["text"]), m["session_id"], m["position"]) for m in parsed]

    def gaps(self):
        done = self.server.run("gaps", "--stream", STREAM, "--json", status=None)
        found = json.loads(done.stdout)
        assert done.returncode == (1 if found else 0)
        return found


class Feed:
    """The publisher, which is started again after its driver."""

    def __init__(self, source, recorders):
        self.source, self.recorders = source, recorders
        self.count = 0
        self.broken_sessions = set()

    def start(self):
        known = {r["session_id"] for r in self.source.recordings()}
        self.publisher = self.source.server.spawn("pub", f"{CHANNEL}|ssc=true", STREAM)
        os.set_blocking(self.publisher.popen.stdin.fileno(), False)
        self.first, self.unwritten = self.count, b""
        self.session = wait_for(
            lambda: {r["session_id"] for r in self.source.recordings()} - known, "a new session"
        ).pop()
        self.send(BURST)
        self.await_recorded(self.source, *self.recorders)

    def write(self):
        with contextlib.suppress(BlockingIOError):
            written = os.write(self.publisher.popen.stdin.fileno(), self.unwritten)
            self.unwritten = self.unwritten[written:]
        return not self.unwritten

    def send(self, count):
        for _ in range(count // BURST):
            self.unwritten += b"".join(map(line, range(self.count, self.count + BURST)))
            self.count += BURST
            self.write()
            time.sleep(BURST / RATE)

    def await_recorded(self, *recorders):
        wait_for(self.write, "the publisher to take its input")
        end = (self.count - self.first) * FRAME
        for recorder in recorders:
            wait_for(
                lambda r=recorder: r.reach(self.session) >= end,
                f"host {recorder.host.number} to record {self.count} messages",
            )


class Trial:
    def __init__(self, network, feed):
        self.network, self.feed = network, feed
        self.chance = random.Random(SEED)
        self.done = collections.Counter()

    # Each fault lasts for its `with` block.

    @contextlib.contextmanager
    def kill(self, recorder):
        recorder.server.kill()
        yield
        recorder.server.start()

    @contextlib.contextmanager
    def restart(self, recorder):
        recorder.server.stop()
        yield
        recorder.server.start()

    @contextlib.contextmanager
    def pause(self, recorder):
        recorder.server.process.signal(signal.SIGSTOP)
        yield
        recorder.server.process.signal(signal.SIGCONT)

    @contextlib.contextmanager
    def partition(self, recorder):
        self.network.partition(recorder.host)
        yield
        if recorder is not self.feed.source and self.chance.random() < 0.5:
            wait_for(lambda: recorder.recordings()[-1]["state"] == "stopped", "the image's timeout")
        self.network.heal()

    @contextlib.contextmanager
    def full_disk(self, recorder):
        recorder.disk.fill()
        yield
        recorder.disk.make_room()

    def strike_recorders(self, kinds, is_long):
        """The feed goes on meanwhile. It is past what the log holds if `is_long`."""
        feed = self.feed
        struck = self.chance.sample(feed.recorders, len(kinds))
        first = feed.count
        with contextlib.ExitStack() as faults:
            for kind, recorder in zip(kinds, struck, strict=True):
                faults.enter_context(kind(recorder))
            feed.send(3 * TERM if is_long else self.chance.randrange(BURST, TERM))
            # With the other one out, a recorder whose disk is full holds the publisher back.
            if len(kinds) == 1 or self.full_disk not in kinds:
                feed.await_recorded(feed.source)
        feed.send(5 * BURST)
        if is_long:
            for recorder in struck:
                recorder.may_lack.update(range(first - 5 * BURST, feed.count))

    def strike_source(self, kind):
        feed = self.feed
        if kind not in (self.kill, self.restart):
            with kind(feed.source):
                feed.send(self.chance.randrange(BURST, TERM))
            return
        # What it had yet to send is in its own recording alone.
        for recorder in feed.recorders:
            recorder.may_lack.update(range(feed.count - 5 * BURST, feed.count))
        feed.broken_sessions.add(feed.session)
        with kind(feed.source):
            feed.publisher.kill()
        feed.start()

    def run(self):
        kinds = [self.kill, self.restart, self.pause, self.partition, self.full_disk]
        while self.done.total() < FAULTS:
            self.feed.send(5 * BURST)
            chosen = self.chance.sample(kinds, 2 if self.chance.random() < 0.3 else 1)
            if self.chance.random() < 0.3:
                del chosen[1:]
                print(f"{self.feed.count}: {chosen[0].__name__} of the source")
                self.strike_source(chosen[0])
            else:
                is_long = self.chance.random() < 0.25
                print(f"{self.feed.count}: {[k.__name__ for k in chosen]}, long: {is_long}")
                self.strike_recorders(chosen, is_long)
            self.done.update(kind.__name__ for kind in chosen)
            self.feed.await_recorded(self.feed.source, *self.feed.recorders)


def holds(gap, session, position):
    return (
        gap["session_id"] == session
        and (gap["from_position"] or 0) < position
        and (gap["to_position"] is None or position <= gap["to_position"])
    )


def check_source(feed):
    """It has all that was offered, so it says what was published."""
    published = feed.source.messages()
    assert feed.source.gaps() == []
    numbers = [number for number, _, _ in published]
    assert numbers == sorted(set(numbers))
    firsts = {}
    for number, session, position in published:
        assert position == (number - firsts.setdefault(session, number) + 1) * FRAME
    assert numbers[-1] == feed.count - 1
    return published


def check_recorder(recorder, published, broken_sessions):
    replayed, gaps = recorder.messages(), recorder.gaps()
    kept = set(replayed)
    assert replayed == [message for message in published if message in kept]
    used = set()
    for number, session, position in published:
        covering = [i for i, gap in enumerate(gaps) if holds(gap, session, position)]
        used.update(covering)
        assert ((number, session, position) in kept) + len(covering) == 1, (number, gaps)
        assert not covering or number in recorder.may_lack, (number, gaps[covering[0]])

    # Beside those, there is only doubt about how a session ended, or about who else may have sent.
    for i, gap in enumerate(gaps):
        assert i in used or not gap["known"], gap
        assert (
            i in used
            or gap["session_id"] in broken_sessions
            or (gap["cause"] == "not-listening" and recorder.may_lack)
        ), gap
    strict = recorder.server.run("replay", "--stream", STREAM, status=None)
    assert strict.returncode == any(gap["known"] for gap in gaps)
    return len(published) - len(replayed), gaps


@pytest.fixture
def network():
    with Network() as network:
        for _ in range(3):
            network.add_host()
        yield network


def test_replays_and_gaps_account_for_every_number_once(network, serve, processes):
    source = Recorder(serve, processes, network.hosts[0], f"{CHANNEL} {STREAM}")
    recorders = [
        Recorder(serve, processes, host, f"{CHANNEL} {STREAM} remote") for host in network.hosts[1:]
    ]
    feed = Feed(source, recorders)
    feed.start()
    trial = Trial(network, feed)
    trial.run()
    feed.publisher.close_input()
    feed.publisher.wait()
    for recorder in source, *recorders:
        wait_for(lambda r=recorder: all(x["state"] == "stopped" for x in r.recordings()), "the end")

    published = check_source(feed)
    print(f"{len(published)} messages through {dict(trial.done)}")
    for recorder in recorders:
        missing, gaps = check_recorder(recorder, published, feed.broken_sessions)
        causes = collections.Counter((gap["cause"], gap["known"]) for gap in gaps)
        print(f"host {recorder.host.number} lacks {missing}, in gaps: {dict(causes)}")
