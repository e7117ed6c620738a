"""What released code stored, as tests/released/README.md describes it, through the commands."""

import tarfile

import pytest

from harness import REPOSITORY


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
