"""Long waits, made of short ones, so that Ctrl-C and other threads get their turn."""

import os
import threading
import time
from collections.abc import Iterator

from longeron._address import nanoseconds
from longeron._errors import Error

_NAP_NS = 50_000_000


def naps(timeout: float | None) -> Iterator[int]:
    """Gives lengths in nanoseconds until the timeout, and at least one. None is for ever."""
    if timeout is None:
        while True:
            yield _NAP_NS
    left_ns = nanoseconds("timeout", timeout)
    deadline_ns = time.monotonic_ns() + left_ns
    while left_ns >= 0:
        yield min(left_ns, _NAP_NS)
        left_ns = deadline_ns - time.monotonic_ns()


_pid = os.getpid()


def _note_fork() -> None:
    global _pid
    _pid = os.getpid()


os.register_at_fork(after_in_child=_note_fork)


class Owner:
    """Keeps a handle of the extension's to one thread at a time, in the process that made it."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._pid = _pid
        self._lock = threading.RLock()  # A signal handler may call in on the same thread.

    @property
    def is_inherited(self) -> bool:
        return self._pid != _pid

    @property
    def lock(self) -> "threading.RLock":
        if self._pid != _pid:
            raise Error(f"this {self._what} was made before the process forked; make another here")
        return self._lock
