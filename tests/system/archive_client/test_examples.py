"""The programs in examples/, run as their comments say."""

import signal
import subprocess

from harness import free_port, wait_for
from harness.server import BUILD_DIR

COLLECTOR = BUILD_DIR / "examples" / "collector"
READER = BUILD_DIR / "examples" / "reader"
LATE_JOINER = BUILD_DIR / "examples" / "late_joiner"
TICKS = [f"{i} ACME {10000 + i % 50}" for i in range(100000)]


def test_the_reader_prints_every_tick_that_the_collector_kept(serve, processes):
    env = {"AERON_DIR": serve().dir}
    channel = f"aeron:udp?endpoint=localhost:{free_port()}|ssc=true"

    collector = processes.run([COLLECTOR, channel], env=env, status=0)
    assert collector.stdout == "100000 ticks are safe in recording 0\n"

    reader = processes.run([READER, 0], env=env, status=0)
    assert reader.stdout.splitlines() == TICKS
    assert "no recording 1" in processes.run([READER, 1], env=env, status=1).stderr


def test_the_late_joiner_prints_history_and_then_the_next_collector(serve, processes):
    env = {"AERON_DIR": serve().dir}
    channel = f"aeron:udp?endpoint=localhost:{free_port()}|ssc=true"
    processes.run([COLLECTOR, channel], env=env, status=0)
    joiner = processes.start([LATE_JOINER, channel], env=env)
    processes.run([COLLECTOR, channel], env=env, status=0)

    wait_for(lambda: joiner.output.count(b"\n") >= 2 * len(TICKS), "both collectors' ticks")
    assert joiner.stdout.splitlines() == 2 * TICKS


def test_a_frozen_late_joiner_is_let_go_and_misses_nothing(serve, processes):
    timeouts = {f"aeron.untethered.{name}.timeout": "100ms" for name in ("window.limit", "linger")}
    server = serve(
        settings=timeouts
        | {"aeron.client.liveness.timeout": "60s", "aeron.publication.unblock.timeout": "90s"}
    )
    channel = f"aeron:udp?endpoint=localhost:{free_port()}|ssc=true"
    lines = [f"{i:024}" for i in range(50000)]  # Each is as long as a tick.
    publisher = server.spawn("pub", channel, 1001, "--record", stdin=subprocess.PIPE)
    joiner = processes.start([LATE_JOINER, channel], env={"AERON_DIR": server.dir})

    def is_live():
        return sum("aeron-spy" in c["label"] for c in server.counters(type_id=4)) == 2

    wait_for(is_live, "the late joiner beside the recorder")
    joiner.signal(signal.SIGSTOP)
    publisher.write("\n".join(lines) + "\n")
    publisher.close_input()
    publisher.wait(status=0)

    joiner.signal(signal.SIGCONT)
    wait_for(lambda: joiner.output.count(b"\n") >= len(lines), "every message")
    assert [line.split()[1] for line in joiner.stdout.splitlines()] == [line[16:] for line in lines]


def test_the_examples_say_what_is_wrong(processes, tmp_path):
    env = {"AERON_DIR": tmp_path}
    assert str(tmp_path) in processes.run([COLLECTOR], env=env, status=1).stderr
    assert "usage" in processes.run([READER, "first"], env=env, status=2).stderr
