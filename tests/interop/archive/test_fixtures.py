"""Directories that stock wrote: shut down cleanly, with checksums, and killed."""

import pytest

from interop.archive.contents import (
    expect_stock_to_verify,
    file_contents,
    file_digests,
    unpack_fixture,
)
from interop.archive.servers import served_contents

NAMES = ["java-archive-clean", "java-archive-crc32c", "java-archive-killed"]


@pytest.mark.parametrize("name", NAMES)
def test_list_and_replay_read_the_files_and_change_nothing(processes, scratch, name):
    directory, expected = unpack_fixture(name, scratch)
    before = file_digests(directory)
    assert file_contents(processes, directory) == expected
    assert file_digests(directory) == before


@pytest.mark.parametrize("name", NAMES)
def test_the_server_serves_them_and_leaves_them_fit_for_stock(processes, scratch, serve_ours, name):
    directory, expected = unpack_fixture(name, scratch)
    server = serve_ours(archive_dir=directory)
    assert served_contents(server) == expected
    server.stop()
    expect_stock_to_verify(processes, directory, [recording["id"] for recording in expected])
