"""Directories that are removed, with all that they hold, on leaving a `with` block."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def _directory(parent: str | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="longeron-test-", dir=parent) as path:
        yield Path(path)


def disk_directory() -> contextlib.AbstractContextManager[Path]:
    return _directory(None)


def memory_directory() -> contextlib.AbstractContextManager[Path]:
    return _directory("/dev/shm")
