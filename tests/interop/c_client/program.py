"""A program on stock's C client: python program.py DIR VERB ARGUMENTS...

With `embedded` as its DIR it runs on stock's C driver, in its own process.
"""

import json
import sys

import pyaeron

STREAM = 7


def line(number):
    """Up to three fragments."""
    return f"{number} {str(number) * (number * 37 % 900)}".encode()


def publish(aeron, channel, count):
    """Offers and claims in turn. It then waits for the end of its input, and closes."""
    publication = aeron.add_exclusive_publication(channel, STREAM)
    publication.await_connected()
    for message in map(line, range(int(count))):
        if len(message) > 1000:
            while publication.offer(message) is not True:
                aeron.idle.idle()
        else:
            while not isinstance(claim := publication.try_claim(len(message)), pyaeron.BufferClaim):
                aeron.idle.idle()
            claim.buffer[:] = message
            claim.commit()
    sys.stdin.read()


def show(data, _header):
    print(bytes(data).decode(), flush=True)


def subscribe(aeron, channel):
    """Prints the messages of one image. It ends with that image's stream."""
    subscription = aeron.add_subscription(channel, STREAM)
    subscription.await_connected()
    image = subscription.image_at_index(0)
    while not image.is_end_of_stream:
        aeron.idle.idle(subscription.poll(show))


def try_channels(aeron, *channels):
    """Prints those that the driver takes for a publication, and for a subscription."""
    taken = []
    for stream, channel in enumerate(channels):
        for add in aeron.add_exclusive_publication, aeron.add_subscription:
            try:
                add(channel, stream).close()
                taken.append(f"{add.__name__} {channel}")
            except pyaeron.AeronError:
                pass
    print(json.dumps(taken))


if __name__ == "__main__":
    directory, verb, *arguments = sys.argv[1:]
    options = {"embedded": True} if directory == "embedded" else {"dir": directory}
    with pyaeron.Aeron(**options) as connected:
        globals()[verb](connected, *arguments)
