"""The catch-up subscription on another host, across a network that loses datagrams."""

import subprocess

from harness import wait_for
from harness.hosts import Network

GROUP = "aeron:udp?endpoint=239.1.1.1:4000|interface=192.0.2.0/24"
SUB_POSITION = 4


def test_a_reader_goes_from_history_into_a_multicast_stream(serve):
    lines = [f"message {i}\n" for i in range(20000)]
    with Network() as network:
        here, there = network.add_host(), network.add_host()
        network.impair(loss=0.02)
        archive = f"{here.address}:8010"
        control = {"aeron.archive.control.channel": f"aeron:udp?endpoint={archive}"}
        source = serve(prefix=here.prefix, settings=control)
        far = serve("--only", "driver", prefix=there.prefix)
        publisher = source.spawn("pub", GROUP, 7, "--record", stdin=subprocess.PIPE)
        publisher.write("".join(lines[:10000]))

        reader = far.spawn(
            "sub", GROUP, 7, "--from-start", "--archive", archive, "--count", len(lines)
        )

        def is_live_alone():
            labels = [counter["label"] for counter in far.counters(SUB_POSITION)]
            return len(labels) == 2 and any("239.1.1.1" in label for label in labels)

        wait_for(is_live_alone, "only the control session and the live stream")
        publisher.write("".join(lines[10000:]))
        publisher.close_input()
        publisher.wait(status=0)
        reader.wait(status=0)
        assert reader.stdout == "".join(lines)
        assert network.counts()["loss"] > 0
        source.stop()
        far.stop()
