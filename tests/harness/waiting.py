"""Waiting for a condition, in place of sleeping."""

import select
import time
from collections.abc import Callable
from typing import IO, TypeVar

T = TypeVar("T")

# Seconds. Generous, since it is only ever reached by a failing test.
TIMEOUT = 60.0


def wait_for(condition: Callable[[], T | None], what: str = "", timeout: float = TIMEOUT) -> T:
    """Calls `condition` until its result is true, and returns that result."""
    began = time.monotonic()
    while True:
        waited = time.monotonic() - began
        if result := condition():
            return result
        if waited > timeout:
            raise AssertionError(f"timed out after {timeout:g} s waiting for {what or condition}")
        time.sleep(min(0.002 + waited / 8, 0.05))


def is_ready(file: int | IO[bytes], event: int, timeout: float = 0) -> bool:
    """Uses poll(), since reserved ports take descriptors past the 1,024 that select() allows."""
    poller = select.poll()
    poller.register(file, event)
    return bool(poller.poll(timeout * 1000))
