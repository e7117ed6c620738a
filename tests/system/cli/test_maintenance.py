"""truncate, purge and verify."""

import json
import struct
import subprocess

import pytest

from harness import longeron
from system.cli.support import (
    IPC,
    SEGMENT,
    Terminal,
    await_recorded,
    numbered_lines,
    record,
    recordings,
)

PER_SEGMENT = SEGMENT // 64
COUNT = 3 * PER_SEGMENT + 100


def test_truncate_says_what_it_deletes_and_keeps_the_rest(shared, stream):
    recording = record(shared, stream, numbered_lines(COUNT))
    assert "outside" in shared.run("truncate", recording["id"], 9 * SEGMENT, status=1).stderr
    result = shared.run("truncate", recording["id"], 640, "--json")
    assert f"from position 640 to {COUNT * 64}" in result.stderr
    assert json.loads(result.stdout)["files_deleted"] == 3
    assert shared.run("replay", recording["id"]).stdout == numbered_lines(10)


def test_purge_before_takes_only_whole_segments_even_while_recording(shared, stream):
    writer = shared.spawn("pub", IPC, stream, "--record")
    writer.write(numbered_lines(COUNT))
    recording = await_recorded(shared, stream, COUNT * 64)
    assert "is active" in shared.run("purge", recording["id"], status=1).stderr
    assert "is active" in shared.run("truncate", recording["id"], 0, status=1).stderr

    assert shared.json("purge", recording["id"], "--before", SEGMENT - 64)["files_deleted"] == 0
    assert shared.json("purge", recording["id"], "--before", 2 * SEGMENT + 64)["files_deleted"] == 2
    kept = numbered_lines(COUNT - 2 * PER_SEGMENT, first=2 * PER_SEGMENT)
    assert shared.run("replay", recording["id"]).output == kept.encode()
    writer.close_input()
    writer.wait()


@pytest.mark.parametrize("words", [["purge"], ["truncate", 0]])
def test_a_terminal_is_asked_first(processes, shared, stream, words):
    recording = record(shared, stream, "precious\n")
    command = shared.command(words[0], recording["id"], *words[1:])
    for answer, status in ("", 1), ("no", 1), ("Y", 0):
        assert recordings(shared, stream) == [recording]
        with Terminal(processes, command, "stdin", "stderr") as terminal:
            terminal.await_text("[y/N]")
            assert f"recording {recording['id']} (stream {stream} on aeron:ipc" in terminal.screen
            terminal.type(answer)
            terminal.process.wait(status)
    assert [r["stop_position"] for r in recordings(shared, stream)] == words[1:]


def test_yes_skips_the_question(processes, shared, stream):
    recording = record(shared, stream, "spare\n")
    with Terminal(
        processes, shared.command("purge", recording["id"], "--yes"), "stdin"
    ) as terminal:
        terminal.process.wait()
    assert recordings(shared, stream) == []
    assert list(shared.archive_dir.glob(f"{recording['id']}-*")) == []


@pytest.fixture
def stopped(server):
    record(server, 1, numbered_lines(COUNT))
    record(server, 2, "untouched\n")
    server.stop()
    return server


@pytest.fixture
def on_files(processes, stopped):
    def run(*words, status=0):
        return processes.run(longeron(*words, "--archive-dir", stopped.archive_dir), status)

    return run


def test_verify_names_a_changed_byte_and_replay_stops_there(stopped, on_files):
    assert "0 damaged places" in on_files("verify").stdout
    with open(stopped.archive_dir / f"0-{SEGMENT}.rec", "r+b") as segment:
        segment.seek(640 + 32)
        segment.write(b"M")

    assert (
        f"damaged: recording 0, positions {SEGMENT + 640} to "
        in on_files("verify", status=1).stdout
    )
    remedy = on_files("verify", status=1).stderr
    assert "replay --from" in remedy
    assert "--repair" not in remedy
    on_files("verify", 1)
    report = json.loads(on_files("verify", "--json", status=1).stdout)
    (finding,) = report["findings"]
    assert (report["sound"], finding["kind"], finding["file"]) == (
        False,
        "data",
        f"0-{SEGMENT}.rec",
    )

    broken = on_files("replay", 0, status=1)
    assert broken.output == numbered_lines(PER_SEGMENT + 10).encode()
    assert str(SEGMENT + 640) in broken.stderr
    first = finding["to_position"] // 64
    rest = on_files("replay", 0, "--from", finding["to_position"]).output
    assert rest == numbered_lines(COUNT - first, first).encode()

    stopped.start()
    assert stopped.run("replay", 0, status=1).output == broken.output


def test_a_slow_reader_still_gets_all_that_precedes_damage(serve):
    server = serve(settings={"aeron.ipc.term.buffer.length": "8m"})
    record(server, 1, numbered_lines(COUNT))
    server.stop()
    with open(server.archive_dir / "0-0.rec", "r+b") as segment:
        segment.seek((COUNT - 1) * 64 + 32)
        segment.write(b"M")
    server.start()

    replay = server.spawn("replay", 0, stdout=subprocess.PIPE)
    server.process.wait_for_output("is damaged")
    with replay.popen.stdout as pipe:
        assert pipe.read().count(b"\n") == COUNT - 1
    replay.wait(1)


def test_repair_rebuilds_a_lost_catalog(stopped, on_files):
    (stopped.archive_dir / "archive.catalog").unlink()
    remedy = on_files("verify", status=1).stderr
    assert "verify --repair" in remedy
    assert "replay --from" not in remedy
    assert "repaired: " in on_files("verify", "--repair").stdout
    on_files("verify")
    assert on_files("replay", 0).output == numbered_lines(COUNT).encode()


def test_a_damaged_stop_position_is_never_taken_for_the_end(stopped, on_files):
    stop_position_at = 112
    catalog = stopped.archive_dir / "archive.catalog"
    content = bytearray(catalog.read_bytes())
    assert struct.unpack_from("<q", content, stop_position_at) == (COUNT * 64,)
    struct.pack_into("<q", content, stop_position_at, 640)
    catalog.write_bytes(content)

    assert "verify --repair" in on_files("replay", 0, status=1).stderr
    on_files("verify", "--repair")
    assert on_files("replay", 0).output == numbered_lines(COUNT).encode()


def test_a_running_archive_can_be_verified_but_not_repaired(processes, shared, stream):
    record(shared, stream, "live\n")
    verify = longeron("verify", "--archive-dir", shared.archive_dir)
    with Terminal(processes, verify, "stderr") as terminal:
        terminal.process.wait()
        terminal.await_text("Verifying [")
    assert str(shared.archive_dir) in processes.run([*verify, "--repair"], status=1).stderr


@pytest.mark.parametrize("offset", [0, 16], ids=["version", "heartbeat"])
def test_a_damaged_mark_file_names_a_remedy_that_works(processes, stopped, offset):
    mark = stopped.archive_dir / "archive-mark.dat"
    with open(mark, "r+b") as file:
        file.seek(offset)
        file.write(b"M" * 24)
    complaint = processes.run(stopped.serve_command(), status=1).stderr
    assert str(mark) in complaint
    assert "is damaged" in complaint
    assert "remove it and start again" in complaint
    mark.unlink()
    assert stopped.start().run("replay", 1).stdout == "untouched\n"
