"""What was recorded and is gone is told at the start, by verify, and by each read that meets it."""

import os
import re
import shutil

import pytest

from harness import longeron, wait_for
from system.cli.support import IPC, SEGMENT, await_recorded, numbered_lines

COUNT = 40_000  # Of 64 bytes each, so they reach the middle of a third segment.
LINES = numbered_lines(COUNT)
END = COUNT * 64


@pytest.fixture(scope="module")
def originals(module_serve, module_scratch):
    """The same recording, as a clean stop and as a kill leave it."""
    for state in "stopped", "killed":
        server = module_serve(archive_dir=module_scratch / state)
        writer = server.spawn("pub", IPC, 1, "--record")
        writer.write(LINES)
        await_recorded(server, 1, END)
        wait_for(lambda s=server: s.json("stat")["recordings"][0]["durable_position"] == END)
        server.stop() if state == "stopped" else server.kill()
        writer.kill()
        shutil.copytree(server.archive_dir, module_scratch / f"{state}-saved")
    return module_scratch


def restored(originals, state):
    """The directory itself stays, so it is not taken for a copy."""
    directory = originals / state
    for path in directory.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.copytree(originals / f"{state}-saved", directory, dirs_exist_ok=True)
    return directory


def harm(path, how):
    """Returns how many of the segment's bytes are left as they were."""
    if how == "missing":
        path.unlink()
        return 0
    kept = 8192 if how == "short" else 0
    os.truncate(path, kept)
    if how == "zeroed":
        os.truncate(path, SEGMENT)
    return kept


@pytest.mark.parametrize("how", ["missing", "short", "zeroed"])
@pytest.mark.parametrize("segment", [0, 1, 2])
@pytest.mark.parametrize("state", ["stopped", "killed", "stopped, with no index"])
def test_a_harmed_segment_is_told_everywhere(processes, serve, originals, state, segment, how):
    directory = restored(originals, state.split(",")[0])
    if "no index" in state:
        shutil.rmtree(directory / "longeron")
    position = segment * SEGMENT + harm(directory / f"0-{segment * SEGMENT}.rec", how)
    told = f"recording 0 is damaged at position {position}"

    def expect_damage(read):
        assert told in read.stderr
        assert read.stdout == numbered_lines(position // 64)

    def expect_damage_in_files():
        expect_damage(processes.run(longeron("replay", 0, "--archive-dir", directory), status=1))
        found = processes.run(longeron("verify", "--archive-dir", directory), status=1)
        assert str(position) in found.stdout

    expect_damage_in_files()
    for _ in range(2):
        server = serve(archive_dir=directory)
        assert told in server.process.stderr
        assert server.json("list")[0]["stop_position"] == END
        expect_damage(server.run("replay", 0, status=1))
        server.stop()
    expect_damage_in_files()


@pytest.mark.parametrize("state", ["stopped", "killed"])
def test_every_kind_of_read_fails_at_a_damaged_end(processes, serve, originals, state):
    directory = restored(originals, state)
    with open(directory / f"0-{2 * SEGMENT}.rec", "r+b") as last:
        last.seek(END % SEGMENT - 640)
        last.write(bytes(640))
    told = f"is damaged at position {END - 640}"
    server = serve(archive_dir=directory)
    assert told in server.process.stderr

    for source in [], ["--archive", server.control_endpoint], ["--archive-dir", directory]:
        for how in [], ["--follow"], ["--since", "1h"], ["--from", 2 * SEGMENT]:
            assert told in server.run("replay", 0, *how, *source, status=1).stderr
        # Counting back starts at the index's last block, which may begin inside the damage.
        last = server.run("replay", 0, "--last", 20, *source, status=1).stderr
        assert END - 640 <= int(re.search(r"is damaged at position (\d+)", last)[1]) < END
    for how in ["--from-start"], ["--since", "1h"], ["--cursor", originals / f"{state}.cursor"]:
        caught_up = server.run("sub", IPC, 1, *how, status=1)
        assert told in caught_up.stderr
        assert caught_up.stdout == numbered_lines(COUNT - 10)


@pytest.mark.parametrize("has_index", [True, False])
def test_reads_that_begin_beside_damage_get_past_it(serve, originals, scratch, has_index):
    directory = restored(originals, "stopped")
    with open(directory / f"0-{2 * SEGMENT}.rec", "r+b") as last:
        last.seek(END % SEGMENT - 11 * 64)
        last.write(bytes(64))
    if not has_index:
        (directory / "longeron" / "0.index").unlink()
    server = serve(archive_dir=directory)
    last_ten = numbered_lines(10, COUNT - 10)
    for source in [], ["--archive-dir", directory]:
        for what in [0], ["--stream", 1]:
            assert server.run("replay", *what, "--last", 10, *source).stdout == last_ten
            assert "damaged" in server.run("replay", *what, "--last", 12, *source, status=1).stderr
            skipping = server.run("replay", *what, "--last", 12, "--skip-gaps", *source)
            assert skipping.stdout.endswith(numbered_lines(1, COUNT - 12) + last_ten)
            assert len(skipping.stdout.splitlines()) <= 12
            assert "Going on past a gap" in skipping.stderr
    resuming = ["sub", IPC, 1, "--cursor", scratch / "cursor"]
    for lines in numbered_lines(COUNT - 11), "":
        stopped = server.run(*resuming, status=1)
        assert stopped.stdout == lines and "damaged" in stopped.stderr
    assert server.run(*resuming, "--skip-gaps", "--count", 10).stdout == last_ten


def test_skipping_loses_only_what_is_damaged(serve, originals):
    directory = restored(originals, "stopped")
    for position in 0, 64_000, END - 64:
        with open(directory / f"0-{position - position % SEGMENT}.rec", "r+b") as segment:
            segment.seek(position % SEGMENT + 32)
            segment.write(b"?")
    (directory / f"0-{SEGMENT}.rec").unlink()
    lost = {0, 1000, COUNT - 1, *range(SEGMENT // 64, 2 * SEGMENT // 64)}
    kept = [line for i, line in enumerate(LINES.splitlines()) if i not in lost]
    server = serve(archive_dir=directory)
    assert "--skip-gaps" in server.run("replay", 0, status=1).stderr

    for source in [], ["--archive", server.control_endpoint], ["--archive-dir", directory]:
        for what in [0], ["--stream", 1], [0, "--speed", 1000]:
            read = server.run("replay", *what, "--skip-gaps", *source)
            assert read.stdout.splitlines() == kept
            assert read.stderr.count("Going on past a gap") == 4
            assert "64000" in read.stderr and "64064" in read.stderr
    read = server.run("sub", IPC, 1, "--from-start", "--skip-gaps", "--count", len(kept))
    assert read.stdout.splitlines() == kept
    assert read.stderr.count("Going on past a gap") == 3
