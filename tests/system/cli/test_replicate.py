import signal

import pytest

from harness import wait_for
from system.cli.support import IPC, SEGMENT, await_recorded, numbered_lines, record, recordings

IMPATIENT = {"aeron.image.liveness.timeout": "1s", "aeron.archive.message.timeout": "2s"}


@pytest.fixture
def primary(serve):
    return serve(settings=IMPATIENT)


@pytest.fixture
def standby(serve):
    return serve(settings=IMPATIENT)


def test_a_stopped_recording_is_copied_once(primary, standby):
    record(standby, 9, "takes id 0\n")
    original = record(primary, 1, numbered_lines(40_000))
    for _ in range(2):
        copy = standby.json("replicate", 0, "--source", primary.control_endpoint)
        assert copy == {"source_id": 0, "id": 1, "recorded_position": original["stop_position"]}
    assert len(recordings(standby, 1)) == 1
    assert standby.run("replay", 1).output == numbered_lines(40_000).encode()

    primary.run("truncate", 0, 64)
    diverged = standby.run("replicate", 0, "--source", primary.control_endpoint, status=1)
    assert "truncate or purge the copy" in diverged.stderr


def test_a_source_that_has_purged_what_the_copy_lacks(primary, standby):
    record(primary, 1, numbered_lines(40_000))
    replicate = ["replicate", 0, "--source", primary.control_endpoint]
    standby.run(*replicate)
    standby.run("truncate", 0, 640)
    primary.run("purge", 0, "--before", SEGMENT)
    complaint = standby.run(*replicate, status=1).stderr
    assert f"the source has purged positions 640 to {SEGMENT}" in complaint
    assert "truncate" not in complaint

    standby.run("purge", 0)
    assert standby.json(*replicate)["recorded_position"] == 40_000 * 64


def test_an_active_recording_is_copied_as_far_as_it_has_got(primary, standby):
    writer = primary.spawn("pub", IPC, 1, "--record")
    for step in range(3):
        await_recorded(primary, 1, step * 640)
        copy = standby.json("replicate", 0, "--source", primary.control_endpoint)
        assert (copy["id"], copy["recorded_position"]) == (0, step * 640)
        writer.write(numbered_lines(10, first=step * 10))
    assert standby.run("replay", 0).stdout == numbered_lines(20)


@pytest.mark.parametrize("flags", [[], ["--follow"]])
def test_an_unknown_recording_at_the_source(primary, standby, flags):
    result = standby.run("replicate", 5, "--source", primary.control_endpoint, *flags, status=1)
    assert "at the source: recording 5 is unknown" in result.stderr


@pytest.mark.parametrize("flags", [[], ["--follow"]])
@pytest.mark.parametrize("intact", [0, 10, 9000])
def test_damage_at_the_source_ends_the_copy_there(primary, standby, intact, flags):
    record(primary, 1, numbered_lines(10_000))
    with open(primary.archive_dir / "0-0.rec", "r+b") as segment:
        segment.seek(intact * 64 + 32)
        segment.write(b"M")
    source = ["--source", primary.control_endpoint]
    complaint = standby.run("replicate", 0, *source, *flags, status=1, timeout=10).stderr
    assert f"is damaged at position {intact * 64}," in complaint
    assert "Trying again" not in complaint
    assert standby.run("replay", 0).stdout == numbered_lines(intact)


def test_follow_resumes_after_either_side_is_killed(primary, standby):
    writer = primary.spawn("pub", IPC, 1, "--record")
    writer.write(numbered_lines(10))
    await_recorded(primary, 1, 640)
    source = ["--source", primary.control_endpoint, "--timeout", "1s"]
    follower = standby.spawn("replicate", 0, *source, "--follow")
    await_recorded(standby, 1, 640)

    standby.kill()
    writer.write(numbered_lines(10, first=10))
    standby.start()
    await_recorded(standby, 1, 1280)

    # The standby misses the last messages, and can get them only from the restarted primary.
    follower.signal(signal.SIGSTOP)
    standby.kill()
    writer.write(numbered_lines(10, first=20))
    await_recorded(primary, 1, 1920)
    primary.kill()
    standby.start()
    follower.signal(signal.SIGCONT)
    follower.wait_for_output("Trying again: at the source")
    primary.start()
    await_recorded(standby, 1, 1920)

    follower.stop(0)
    assert len(recordings(standby, 1)) == 1
    assert standby.run("replay", 0).stdout == numbered_lines(30)


def test_follow_survives_the_death_of_its_source_and_ctrl_c_stops_the_copying(primary, standby):
    writer = primary.spawn("pub", IPC, 1, "--record")
    writer.write("one\n")
    await_recorded(primary, 1, 64)
    follow = ["replicate", 0, "--source", primary.control_endpoint, "--timeout", "1s", "--follow"]

    follower = standby.spawn(*follow)
    await_recorded(standby, 1, 64)
    follower.stop(0)
    wait_for(lambda: recordings(standby, 1)[0]["state"] == "stopped", "the copy to stop")

    follower = standby.spawn(*follow)
    writer.write("two\n")
    await_recorded(standby, 1, 128)
    primary.kill()
    follower.wait_for_output("Trying again")
    follower.stop(0)
