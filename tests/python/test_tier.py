"""An archive whose segments are remote, compressed and plain."""

import pytest

import longeron
from harness.tier import ALL_THREE_LINES, file_url, lines, serve_all_three
from python.support import arrow, payloads


@pytest.fixture(scope="module")
def mixed(module_serve, module_scratch):
    return serve_all_three(module_serve, file_url(module_scratch / "bucket"))


def test_its_files_and_its_server_give_every_message_and_any_range(mixed):
    expected = lines(ALL_THREE_LINES).encode().splitlines()
    for archive in longeron.open(mixed.archive_dir), longeron.open(dir=mixed.dir):
        assert payloads(archive.read(1)) == expected
        times = arrow(archive.read(1))["time"].to_pylist()
        since, until = times[1500], times[5500]
        inside = [
            each for each, time in zip(expected, times, strict=True) if since <= time <= until
        ]
        assert payloads(archive.read(1, since=since, until=until)) == inside
