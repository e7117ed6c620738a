import itertools

import pytest

_streams = itertools.count(100)


@pytest.fixture
def stream():
    """A stream id that no other test of the shared server uses."""
    return next(_streams)


@pytest.fixture(scope="module")
def shared(module_serve):
    """One server for a file of tests that do not stop it."""
    return module_serve()


@pytest.fixture(params=["local", "remote", "files"])
def source(request, shared, shm):
    """Flags that reach the shared archive: by IPC, from a machine with no driver, or on disk."""
    return {
        "local": ["--dir", shared.dir],
        "remote": ["--dir", shm, "--archive", shared.control_endpoint],
        "files": ["--dir", shm, "--archive-dir", shared.archive_dir],
    }[request.param]
