"""Clients under remote control: stock's in Java, and ours in C. Their sources are in ../peer.

A command is one line, `VERB HANDLE ARGUMENT...`, with no blanks inside an argument. The reply is
one line of JSON, which has the member `error` if the client refused. The methods below are the
whole protocol, so a scenario written with them runs on either client.
"""

import json
import select
import subprocess
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from harness import BUILD_DIR, TIMEOUT, is_ready, stock, wait_for

SOURCES = Path(__file__).parents[1] / "peer"
LONGEST_MESSAGE = 4000  # Three fragments at the default MTU.


class Refused(Exception):
    """The client or its driver refused a command."""


class Peer:
    """A process that can hold any number of clients. `kind` is "c" or a version of stock's."""

    def __init__(self, processes, kind):
        if kind == "c":
            command = [str(BUILD_DIR / "tests" / "transport_peer")]
        else:
            command = stock.java("Peer", classes=[stock.compile_java(SOURCES)], version=kind)
        self.process = processes.start(command, stdout=subprocess.PIPE)

    def ask(self, *words):
        self.process.write(" ".join(map(str, words)) + "\n")
        replies = self.process.popen.stdout
        if not is_ready(replies, select.POLLIN, TIMEOUT):
            self.process.kill()  # Its late reply would answer the next command.
        line = replies.readline()
        assert line, f"no reply to {words}:\n{self.process}"
        reply = json.loads(line, object_hook=lambda members: SimpleNamespace(**members))
        if hasattr(reply, "error"):
            raise Refused(reply.error)
        return reply

    def connect(self, driver, timeout_ms=30_000):
        return Client(self, self.ask("connect", 0, driver.dir, timeout_ms).handle)

    def terminate(self, driver):
        self.ask("terminate", 0, driver.dir, "token")


class Handle:
    def __init__(self, peer, number):
        self.peer = peer
        self.number = number

    def ask(self, verb, *arguments):
        return self.peer.ask(verb, self.number, *arguments)

    def status(self):
        return self.ask("status")

    def until(self, condition, what):
        """Returns the first status that meets `condition`. A failure shows the last one."""
        seen = [None]

        def met():
            seen[0] = self.status()
            return condition(seen[0])

        try:
            wait_for(met, what)
        except AssertionError as failure:
            raise AssertionError(f"{failure}; the last status was {seen[0]}") from None
        return seen[0]

    def close(self):
        self.ask("close")


class Client(Handle):
    def publish(self, channel, stream, exclusive=True):
        kind = "exclusive" if exclusive else "concurrent"
        return Publication(self.peer, self.ask("publish", channel, stream, kind).handle)

    def subscribe(self, channel, stream):
        return Subscription(self.peer, self.ask("subscribe", channel, stream).handle)

    def add_counter(self, type_id, label, static_id=None):
        static = [] if static_id is None else [static_id]
        return UserCounter(self.peer, self.ask("add-counter", type_id, label, *static).handle)

    def counters(self, **members):
        """The driver's counters that have these values: counters(type_id=4, owner_id=7)."""
        return [c for c in self.ask("counters").counters if members.items() <= vars(c).items()]

    def system_counter(self, counter_id):
        return self.counters(id=counter_id)[0].value

    def stream_counter(self, name, registration_id):
        """The value of a counter such as snd-pos, or None if there is none."""
        found = self.counters(registration_id=registration_id)
        return next((c.value for c in found if c.label.startswith(name)), None)


class UserCounter(Handle):
    def set(self, value):
        self.ask("set", value)


class Stream(Handle):
    def add_destination(self, channel):
        self.ask("add-destination", channel)

    def remove_destination(self, channel):
        self.ask("remove-destination", channel)

    def address(self):
        """The host and port that the socket is bound to."""
        return self.until(lambda status: status.address, "a bound socket").address

    def port(self):
        return int(self.address().rpartition(":")[2])

    @property
    def id(self):
        return self.status().registration_id


class Publication(Stream):
    def __init__(self, peer, number):
        super().__init__(peer, number)
        self.queued: Counter[int] = Counter()

    def send(self, count, writer=0, lengths=(32, LONGEST_MESSAGE)):
        """Starts a thread that appends the writer's next messages, retrying when refused."""
        self.ask("send", writer, self.queued[writer], count, *lengths)
        self.queued[writer] += count

    def flush(self):
        """Waits until every message is in the log, and returns the position."""
        return self.until(lambda s: s.sent == self.queued.total(), "every offer").position

    def await_connection(self, connected=True):
        self.until(lambda status: status.connected == connected, f"connected={connected}")

    def await_refusal(self, reason):
        return self.until(lambda status: status.refusal == reason, reason)

    def abandon_claim(self):
        wait_for(lambda: self.ask("claim").claimed, "room for a claim")

    def revoke(self):
        self.ask("revoke-on-close")
        self.close()

    def add_destination_for_id(self, channel):
        return self.ask("add-destination-for-id", channel).id

    def remove_destination_by_id(self, destination_id):
        self.ask("remove-destination-by-id", destination_id)


class Subscription(Stream):
    def pause(self):
        self.ask("pause", 1)

    def resume(self):
        self.ask("pause", 0)

    def reject(self, reason):
        self.ask("reject", reason)

    def await_images(self, count):
        return self.until(lambda status: len(status.images) == count, f"{count} images").images

    def image(self):
        return self.await_images(1)[0]

    def await_departure(self):
        """The first image to have gone, as it was when it went."""
        return self.until(lambda status: status.departed, "an image to go").departed[0]

    def await_message(self, count, writer=0):
        """Waits for the last of the writer's first `count` messages, and returns its tally."""

        def tally(status):
            return next((w for w in status.writers if w.id == writer and w.next >= count), None)

        status = self.until(lambda s: s.damaged or tally(s), f"{count} messages from {writer}")
        assert status.damaged == 0
        assert tally(status).reordered == 0
        return tally(status)

    def expect(self, count, writer=0, first=0):
        """The writer's messages from `first` to `count` arrive once each, whole and in order."""
        tally = self.await_message(count, writer)
        assert (tally.first, tally.next, tally.count) == (first, count, count - first)

    def received(self):
        return sum(writer.count for writer in self.status().writers)


def deliver(publication, *subscriptions, count=300, **options):
    """Sends the next `count` messages, about nine terms' worth, and checks that all have all."""
    for subscription in subscriptions:
        subscription.until(lambda status: status.images, "an image")
    publication.send(count, **options)
    writer = options.get("writer", 0)
    for subscription in subscriptions:
        subscription.expect(publication.queued[writer], writer)
