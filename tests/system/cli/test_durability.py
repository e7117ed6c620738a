"""What is recorded survives restarts and a lossy network."""

import json
import re
import subprocess

import pytest

from harness import longeron, udp_channel, wait_for
from system.cli.support import (
    BINARY,
    IPC,
    SEGMENT,
    await_recorded,
    framed,
    numbered_lines,
    random_messages,
    record,
    recordings,
)

REC_POS = 100


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.parametrize("sync", ["interval", "always", "never"])
def test_everything_up_to_rec_pos_survives_a_restart_under_load(processes, serve, sync, end):
    server = serve("--sync", sync)
    earlier = record(server, 1, numbered_lines(100))
    numbers = processes.start(["seq", "1000000000"], stdout=subprocess.PIPE)
    writer = server.spawn("pub", IPC, 2, "--record", stdin=numbers.popen.stdout)
    wait_for(lambda: any(c["value"] > 2 * SEGMENT for c in server.counters(REC_POS)), "rec-pos")
    getattr(server, end)()
    writer.wait(1)
    numbers.popen.stdout.close()

    # A dead driver's counters stay as they were, so this is the very last promise made.
    left = json.loads(server.run("stat", "--json", status=1).stdout)["recordings"]
    assert left or end == "stop"
    promised = left[0]["recorded_position"] if left else 2 * SEGMENT
    on_disk = processes.run(longeron("list", "--json", "--archive-dir", server.archive_dir))
    before = json.loads(on_disk.stdout)[1]
    assert before["state"] == ("interrupted" if end == "kill" else "stopped")

    server.start()
    (recording,) = recordings(server, 2)
    assert before["stop_position"] >= promised
    rescued = recording["stop_position"] - before["stop_position"]
    assert rescued >= 0 if end == "kill" else rescued == 0
    messages = recording["stop_position"] // 64
    expected = "".join(f"{i + 1}\n" for i in range(messages)).encode()
    assert server.run("replay", recording["id"]).output == expected
    assert server.run("replay", earlier["id"]).stdout == numbered_lines(100)
    assert record(server, 3, "again\n")["id"] == recording["id"] + 1
    server.stop()
    processes.run(longeron("verify", "--archive-dir", server.archive_dir))


def test_sigterm_records_what_has_been_published(processes, server):
    server.run("record", IPC, 1)
    reader = server.spawn("sub", IPC, 1, "--count", 50_000)
    wait_for(lambda: any("longeron sub" in c["name"] for c in server.json("stat")["clients"]))
    writer = server.spawn("pub", IPC, 1)
    wait_for(lambda: recordings(server, 1), "the recording to start")
    writer.write(numbered_lines(50_000))
    reader.wait()
    server.stop()
    replayed = processes.run(longeron("replay", 0, "--archive-dir", server.archive_dir))
    assert replayed.output == numbered_lines(50_000).encode()


def test_a_udp_stream_arrives_and_replays_with_five_percent_of_datagrams_dropped(serve):
    here = serve("--only", "driver", "--loss-rate", 0.05, "--loss-seed", 1)
    there = serve("--loss-rate", 0.05, "--loss-seed", 2)
    channel, data = udp_channel(), framed(random_messages(3000, 4000))
    remote = ["--archive", there.control_endpoint]

    reader = there.spawn("sub", channel, 1, "--count", 3000, *BINARY)
    wait_for(lambda: any(channel in c["label"] for c in there.counters()), "the subscription")
    here.run("pub", channel, 1, "--record", *BINARY, *remote, input=data)
    reader.wait()
    assert reader.output == data
    recording = await_recorded(there, 1, len(data))
    assert here.run("replay", recording["id"], *BINARY, *remote).output == data

    for server in here, there:
        assert sum(loss["gaps"] for loss in server.json("stat")["losses"]) > 10
        server.stop()
        assert int(re.findall(r"dropped (\d+) datagrams", server.process.stderr)[0]) > 50
