"""What the release at 539fcb7 stored: it must open whole, with its times, cursor and users."""

import hashlib
import json
import tarfile

import pytest

from harness import longeron, wait_for
from interop.archive.contents import FIXTURES, file_digests

NAME = "longeron-539fcb7"


@pytest.fixture
def released(scratch):
    path = FIXTURES / f"{NAME}.tar.gz"
    if not path.exists():
        pytest.skip(f"{path} is not there, so the released formats are not tried on it")
    with tarfile.open(path) as archive:
        archive.extractall(scratch)
    return scratch / NAME


@pytest.fixture
def expected(released):
    return json.loads((released / "expected.json").read_text())


def expect_contents(run, expected, name):
    recordings = [r for r in expected["recordings"] if r["directory"] == name]
    listed = json.loads(run("list", "--json").stdout)
    fields = "id", "stream_id", "start_position"
    assert [[r[f] for f in fields] for r in listed] == [[r[f] for f in fields] for r in recordings]
    for recording in recordings:
        lines = run("replay", recording["id"]).stdout
        assert lines.count("\n") == recording["messages"]
        assert hashlib.sha256(lines.encode()).hexdigest() == recording["sha256_of_lines"]

    times = expected["time_range"]
    if times["directory"] == name:
        whole = run("replay", times["id"]).stdout.splitlines()
        part = run("replay", times["id"], "--since", times["since"], "--until", times["until"])
        assert part.stdout.splitlines() == whole[times["first"] :][: times["messages"]]


@pytest.mark.parametrize("name", ["clean", "killed"])
def test_commands_read_it_and_change_nothing(processes, released, expected, name):
    def run(*words):
        return processes.run(longeron(*words, "--archive-dir", released / name))

    before = file_digests(released / name)
    expect_contents(run, expected, name)
    run("verify")
    assert file_digests(released / name) == before


@pytest.mark.parametrize("name", ["clean", "killed"])
def test_a_server_serves_it_again_and_again(processes, serve, released, expected, name):
    for _ in range(2):
        server = serve(archive_dir=released / name)
        expect_contents(server.run, expected, name)
        server.stop()
        assert "damage" not in server.process.stderr
        processes.run(longeron("verify", "--repair", "--archive-dir", released / name))


def test_its_cursor_resumes_for_its_user(serve, released, expected):
    cursor, login = expected["cursor"], expected["login"]
    server = serve(
        "--credentials-file", released / login["file"], archive_dir=released / cursor["directory"]
    )
    env = {"LONGERON_LOGIN": login["text"]}
    whole = server.run("replay", 0, env=env).stdout.splitlines()
    sub = ["sub", cursor["channel"], cursor["stream_id"], "--cursor", released / cursor["file"]]
    resumed = server.run(*sub, "--count", 10, env=env).stdout.splitlines()
    assert resumed == whole[cursor["next"] :][:10]


@pytest.mark.parametrize("name", ["clean", "killed"])
def test_it_compresses_and_reads_back_the_same(serve, released, expected, name):
    server = serve("--compress-after", "0", archive_dir=released / name)
    wait_for(lambda: not any(server.archive_dir.glob("*.rec")), "every segment to be compressed")
    expect_contents(server.run, expected, name)
