"""Fixtures that last for a whole run, since a JVM costs too much to start for each test."""

import pytest

from harness import Processes
from harness.scratch import disk_directory, memory_directory


@pytest.fixture(scope="session")
def session_shm():
    with memory_directory() as path:
        yield path


@pytest.fixture(scope="session")
def session_processes(session_shm):
    with disk_directory() as path, Processes(path) as group:
        yield group
