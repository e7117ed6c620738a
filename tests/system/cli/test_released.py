"""What released code stored, as tests/released/README.md describes it, through the commands."""

import tarfile
from datetime import datetime

import pytest

from harness import REPOSITORY, wait_for
from system.cli.support import recorded_total, recordings


@pytest.fixture
def released(scratch):
    with tarfile.open(REPOSITORY / "tests" / "released" / "version-1.tar.gz") as archive:
        archive.extractall(scratch)
    return scratch


def test_a_cursor_resumes_for_a_user_of_the_credentials_file(serve, released):
    server = serve("--credentials-file", released / "users", archive_dir=released / "served")
    sub = ["sub", "aeron:ipc", 7, "--cursor", released / "cursor", "--count", 3]
    server.run(*sub, env={"LONGERON_LOGIN": "ann:guess"}, status=1)
    login = {"LONGERON_LOGIN": "ann:sample-secret"}
    assert server.run(*sub, env=login).stdout == "4\n5\n6\n"
    assert server.run(*sub, env=login).stdout == "7\n8\n9\n"
    server.run("purge", 0, env=login, status=1)


@pytest.mark.parametrize(
    ("place", "rest"), [((0, 64), ["b0", "a1", "b1", "a2"]), ((1, 64), ["b1"])], ids=["a", "b"]
)
def test_a_cursor_among_publishers_that_ran_at_once_covers_what_it_did(
    server, released, place, rest
):
    """The release read recordings in turn, so all of a lower id was read, and none of a higher."""
    writers = {}
    for count, line in enumerate(["a0", "b0", "a1", "b1", "a2"], 1):
        if line[0] not in writers:
            writers[line[0]] = server.spawn("pub", "aeron:ipc", 7, "--record")
        writers[line[0]].write(line + "\n")
        wait_for(lambda count=count: recorded_total(server, 7) == 64 * count, "the line")
    for writer in writers.values():
        writer.close_input()
        writer.wait()
    began = recordings(server, 7)[place[0]]["start_time"]
    numbers = (*place, round(datetime.fromisoformat(began).timestamp() * 1000))
    heading, _, owner = (released / "cursor").read_text().splitlines()
    (released / "cursor").write_text(
        f"{heading}\n{' '.join(f'{number:019}' for number in numbers)}\n{owner}\n"
    )
    sub = ["sub", "aeron:ipc", 7, "--cursor", released / "cursor", "--count", 1]
    assert [server.run(*sub).stdout.strip() for _ in rest] == rest
    server.run("pub", "aeron:ipc", 7, "--record", input="new\n")
    assert server.run(*sub).stdout == "new\n"
