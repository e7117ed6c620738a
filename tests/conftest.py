"""Fixtures for every Python test. Those named module_* last for a whole file of tests."""

import contextlib

import pytest

from harness import Processes, Server
from harness.scratch import disk_directory, memory_directory


@contextlib.contextmanager
def _servers(processes, memory):
    started = []

    def serve(*arguments, **options):
        started.append(Server(processes, memory, *arguments, **options).start())
        return started[-1]

    yield serve
    for server in reversed(started):
        if server.process.running:
            server.stop()  # So that leaks and failures to stop are seen.


@pytest.fixture
def scratch():
    """An empty directory on disk."""
    with disk_directory() as path:
        yield path


@pytest.fixture
def shm():
    """An empty directory in shared memory."""
    with memory_directory() as path:
        yield path


@pytest.fixture
def processes(scratch, shm):
    """Starts child processes. They end before the directories go."""
    with disk_directory() as path, Processes(path) as group:
        yield group


@pytest.fixture
def serve(processes, shm):
    """Starts a harness.Server: serve("--only", "driver", settings={"aeron.mtu.length": "8k"})."""
    with _servers(processes, shm) as start:
        yield start


@pytest.fixture
def server(serve):
    """A running driver and archive."""
    return serve()


@pytest.fixture(scope="module")
def module_scratch():
    with disk_directory() as path:
        yield path


@pytest.fixture(scope="module")
def module_shm():
    with memory_directory() as path:
        yield path


@pytest.fixture(scope="module")
def module_processes(module_scratch, module_shm):
    with disk_directory() as path, Processes(path) as group:
        yield group


@pytest.fixture(scope="module")
def module_serve(module_processes, module_shm):
    with _servers(module_processes, module_shm) as start:
        yield start


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """Adds the output of the latest child processes, and of all that still run, to a failure."""
    report = (yield).get_result()
    if not report.failed:
        return
    for group in Processes.open_groups:
        for process in group.started:
            if process.running or process.returncode != 0 or process in group.started[-8:]:
                report.sections.append((f"process {process.pid}", str(process)))
