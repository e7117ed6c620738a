import contextlib

import pytest

from harness.s3 import S3, SECRET
from harness.tier import files_in


@pytest.fixture(scope="session")
def minio(session_processes, session_shm):
    return S3(session_processes, session_shm).start()


@pytest.fixture
def proxy(minio):
    with minio.proxy() as proxy:
        yield proxy


@pytest.fixture
def no_secret_is_shown(processes):
    """In any process's output, or in any file of an archive, which has the error log."""
    yield
    for path in files_in(processes.directory):
        with contextlib.suppress(FileNotFoundError):
            assert SECRET.encode() not in path.read_bytes(), path
