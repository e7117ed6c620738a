"""`longeron gaps`, and the other places where gaps show."""

import json
import re
import shutil
import struct
import tarfile

import pytest

from harness import REPOSITORY, longeron, udp_channel, wait_for
from system.cli.support import IPC, SEGMENT, await_recorded, numbered_lines, record
from system.monitor.situations import HTTP, fetch

SUMMARY = ("known", "cause", "recording_id", "next_recording_id", "from_position", "to_position")


def summary(gaps):
    return [tuple(gap[name] for name in SUMMARY) for gap in gaps]


def gaps_in(server, *flags, status=1):
    command = longeron("gaps", "--archive-dir", server.archive_dir, "--json", *flags)
    return json.loads(server.processes.run(command, status=status).stdout)


def gaps_of(server, *flags, status=1):
    """What a running server says, which its files must say too."""
    gaps = json.loads(server.run("gaps", "--json", *flags, status=status).stdout)
    assert gaps == gaps_in(server, *flags, status=status)
    return gaps


def restart(server):
    server.stop()
    server.start()


def record_from(server, offset):
    """One message of a session that takes up its stream at `offset`."""
    place = f"session-id=5|term-length=64k|init-term-id=1|term-id=1|term-offset={offset}"
    server.run("pub", f"{IPC}?{place}", 7, "--record", input="tick\n")


@pytest.fixture
def holed(serve):
    server = serve(*HTTP)
    record_from(server, 0)
    restart(server)
    record_from(server, 640)
    record(server, 8, "whole\n")
    return server


def test_publishers_that_close_and_start_again_leave_none(server):
    for _ in range(2):
        record(server, 1, numbered_lines(10))
        restart(server)
    assert gaps_of(server, status=0) == []
    assert server.run("gaps").stdout == ""
    server.stop()
    assert gaps_in(server, status=0) == []


def test_a_hole_in_a_session_is_listed_and_selected(holed):
    (gap,) = gaps_of(holed)
    assert (gap["known"], gap["stream_id"], gap["session_id"]) == (True, 7, 5)
    assert summary([gap])[0][2:] == (0, 1, 64, 640)
    assert "lacks positions 64 to 640" in gap["description"]
    table = holed.run("gaps", status=1)
    assert re.search(r"^known .* 7 +5 +64 +640 +0 +1 +aeron:ipc", table.stdout, re.M)
    assert "1 known and 0 possible" in table.stderr

    assert gaps_of(holed, "--stream", 7, "--since", gap["until"]) == [gap]
    assert gaps_of(holed, "--until", gap["since"]) == [gap]
    assert gaps_of(holed, "--stream", 8, status=0) == []
    assert gaps_of(holed, "--since", "2200-01-01T00:00:00Z", status=0) == []
    assert gaps_of(holed, "--until", "2001-01-01T00:00:00Z", status=0) == []
    holed.run("gaps", "--since", "never", status=2)

    assert [recording["gaps"] for recording in holed.json("list")] == [[gap], [], []]
    assert holed.run("list").stdout.splitlines()[1].endswith("1 known")
    manual = (REPOSITORY / "docs/command-line.md").read_text()
    assert all(f"`{name}`" in manual.split("\n## gaps\n")[1].split("\n## ")[0] for name in gap)


def test_a_new_gap_shows_in_doctor_and_the_metrics_until_it_is_purged(holed):
    def counts():
        return re.findall(r"^longeron_archive_(\w+)_gaps (\d+)$", fetch(holed, "/metrics")[1], re.M)

    wait_for(lambda: counts() == [("known", "1"), ("possible", "0"), ("recent", "1")])
    findings = json.loads(holed.run("doctor", "--for", "100ms", "--json", status=1).stdout)
    assert "gap" in [finding["kind"] for finding in findings]
    assert fetch(holed, "/healthz")[0] == 200

    holed.run("purge", 0)
    assert gaps_of(holed, status=0) == []
    wait_for(lambda: counts() == [("known", "0"), ("possible", "0"), ("recent", "0")])


def test_an_old_gap_is_counted_but_raises_no_alarm(holed):
    holed.stop()
    shutil.rmtree(holed.archive_dir / "longeron")
    (holed.archive_dir / "archive-mark.dat").unlink()
    path = holed.archive_dir / "archive.catalog"
    catalog, offset = bytearray(path.read_bytes()), 32
    for _ in range(2):  # As stock would have written them in 2001, with checksums off.
        struct.pack_into("<i", catalog, offset + 8, 0)
        struct.pack_into("<qq", catalog, offset + 56, 10**12, 10**12)
        offset += 32 + struct.unpack_from("<i", catalog, offset)[0]
    path.write_bytes(catalog)
    assert summary(gaps_in(holed)) == [(True, "unknown", 0, 1, 64, 640)]
    holed.start()
    wait_for(lambda: "longeron_archive_known_gaps 1\n" in fetch(holed, "/metrics")[1])
    assert "longeron_archive_recent_gaps 0\n" in fetch(holed, "/metrics")[1]


def test_a_crash_that_takes_shared_memory_leaves_a_possible_gap(server):
    publisher = server.spawn("pub", IPC, 1, "--record")
    publisher.write("tick\n")
    await_recorded(server, 1, 64)
    assert gaps_of(server, status=0) == []
    server.kill()
    publisher.kill()
    shutil.rmtree(server.dir)
    expected = [(False, "no-end", 0, None, 64, None)]
    assert summary(gaps_in(server)) == expected
    assert summary(gaps_of(server.start())) == expected


def test_damage_is_a_gap_until_it_is_restored(server):
    record(server, 1, numbered_lines(40_000))
    server.stop()
    segment = server.archive_dir / f"0-{SEGMENT}.rec"
    saved = segment.read_bytes()
    segment.unlink()
    assert summary(gaps_of(server.start())) == [(True, "damage", 0, 0, SEGMENT, None)]
    server.stop()
    segment.write_bytes(saved)
    assert gaps_in(server, status=0) == []
    assert gaps_of(server.start(), status=0) == []

    with open(segment, "r+b") as file:
        file.seek(6400 + 40)
        file.write(b"!")
    server.run("replay", 0, status=1)
    wait_for(lambda: list((server.archive_dir / "longeron/damage").iterdir()), "the note")
    assert summary(gaps_of(server)) == [(True, "damage", 0, 0, SEGMENT + 6400, None)]


def test_a_lost_log_is_never_taken_for_a_complete_archive(server):
    record(server, 1, "tick\n")
    server.stop()
    (server.archive_dir / "longeron/gaps").unlink()
    lost = [(False, "damage", None, None, None, None)]
    assert summary(gaps_in(server, "--stream", 1)) == lost
    verify = longeron("verify", "--archive-dir", server.archive_dir)
    assert "longeron/gaps" in server.processes.run(verify, status=1).stdout
    server.processes.run([*verify, "--repair"])
    server.processes.run(verify)
    assert summary(gaps_of(server.start())) == lost
    assert gaps_of(server, "--since", "2200-01-01T00:00:00Z", status=0) == []


def test_what_a_release_with_no_log_stored_has_none(serve, scratch):
    with tarfile.open(REPOSITORY / "tests/released/version-1.tar.gz") as archive:
        archive.extractall(scratch)
    server = serve(archive_dir=scratch / "served")
    record(server, 7, "more\n")
    restart(server)
    assert gaps_of(server, status=0) == []


def test_a_standing_recording_that_is_down_may_miss_what_is_sent(server):
    server.run("record", udp_channel(), 3, "--remote")
    assert gaps_of(server, status=0) == []
    server.stop()
    assert gaps_in(server, status=0) == []
    (ongoing,) = gaps_in(server, "--until", "2200-01-01T00:00:00Z")
    assert (ongoing["cause"], ongoing["stream_id"], ongoing["until"]) == ("not-listening", 3, None)

    server.start()
    wait_for(lambda: gaps_in(server, "--until", "2200-01-01T00:00:00Z")[0]["until"], "its end")
    server.kill()
    stopped, crashed = json.loads(server.start().run("gaps", "--json", status=1).stdout)
    assert stopped["since"] == ongoing["since"]
    assert stopped["until"] <= crashed["since"] <= crashed["until"]
    assert summary([crashed]) == [(False, "not-listening", None, None, None, None)]
