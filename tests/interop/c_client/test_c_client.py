"""Stock's C client on Longeron, and stock's C driver as Longeron's peer. See program.py."""

import json
from pathlib import Path

import pytest

from harness import stock, udp_channel, wait_for

COUNT = 2000
LINES = "".join(f"{n} {str(n) * (n * 37 % 900)}\n" for n in range(COUNT))

# What only the C driver takes, among others.
PARAMETERS = [
    *("fc=min", "fc=tagged,g:1/3", "mtu=", "session-id=0x40", "linger=-1", "stream-id=99"),
    *("sparse=yes", "gtag=x", "term-id=1", "ttl=", "alias=a|", "nak-delay=10us", "max-resend=4"),
]


@pytest.fixture
def program(processes, shm):
    env = {
        "AERON_THREADING_MODE": "SHARED",
        "AERON_TERM_BUFFER_LENGTH": "64k",
        "AERON_IPC_TERM_BUFFER_LENGTH": "64k",
        "TMPDIR": shm,
    }
    command = [stock.python_with_c_client(), Path(__file__).with_name("program.py")]
    return lambda *arguments: processes.start([*command, *arguments], env=env)


@pytest.mark.parametrize(
    ("media", "sender", "receiver"),
    [
        ("ipc", "longeron", "longeron"),
        ("udp", "longeron", "longeron"),
        ("udp", "longeron", "embedded"),
        ("udp", "embedded", "longeron"),
    ],
)
def test_a_stream_arrives_whole_and_ends(server, program, media, sender, receiver):
    channel = "aeron:ipc" if media == "ipc" else udp_channel()
    drivers = {"longeron": server.dir, "embedded": "embedded"}
    subscriber = program(drivers[receiver], "subscribe", channel)
    publisher = program(drivers[sender], "publish", channel, COUNT)
    wait_for(lambda: len(subscriber.output) >= len(LINES), "the messages")
    if sender == "longeron":  # The other driver would go with its program, before the end is sent.
        publisher.close_input()
        publisher.wait()
        subscriber.wait()
    assert subscriber.stdout == LINES


def test_what_it_publishes_is_recorded_and_replayed(server, program):
    server.run("record", "aeron:ipc", 7)
    publisher = program(server.dir, "publish", "aeron:ipc", COUNT)
    publisher.close_input()
    publisher.wait()
    assert server.run("replay", 0).stdout == LINES


def test_channels_that_the_c_driver_takes_are_taken(server, program):
    channels = [f"{base}{p}" for p in PARAMETERS for base in (f"{udp_channel()}|", "aeron:ipc?")]
    taken = []
    for driver in server.dir, "embedded":
        trial = program(driver, "try_channels", *channels)
        trial.wait()
        taken.append(set(json.loads(trial.stdout)))
    ours, theirs = taken
    assert len(theirs) > len(channels)
    assert theirs - ours == set()
