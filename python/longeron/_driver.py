"""The media driver that a process runs for itself, from its first remote call until it exits.

A forked child uses its parent's while that lasts, since a worker often ends with no clean-up.
"""

import atexit
import errno
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from longeron import _native

_PARENT, _PREFIX = Path("/dev/shm"), "longeron-python-"


class _Driver:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.directory = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_PARENT))
        try:
            self.handle = _native.start_driver(b"dir=" + bytes(self.directory))
        except BaseException:
            shutil.rmtree(self.directory, ignore_errors=True)
            raise

    def is_usable(self) -> bool:
        if self.pid == os.getpid():
            return (self.directory / "cnc.dat").exists()  # systemd empties /dev/shm at a logout.
        return _native.check_driver(bytes(self.directory)) == 0

    def stop(self) -> None:
        if self.pid == os.getpid():
            _native.stop_driver(self.handle)
            shutil.rmtree(self.directory, ignore_errors=True)


_driver: _Driver | None = None
_lock = threading.Lock()
_registered: set[tuple[int, object]] = set()


def at_worker_exit(function: Callable[[], None], priority: int) -> None:
    """A worker of multiprocessing may end without `atexit`. The higher priority runs first."""
    module = sys.modules.get("multiprocessing")
    if module and module.parent_process() and (os.getpid(), function) not in _registered:
        from multiprocessing.util import Finalize

        _registered.add((os.getpid(), function))
        Finalize(None, function, exitpriority=priority)


def _remove_leftovers() -> None:
    """A notebook's kernel is often killed, and its directory would hold memory for good."""
    for path in _PARENT.glob(_PREFIX + "*"):
        is_ours = os.access(path, os.W_OK) and not path.is_symlink()
        if is_ours and _native.check_driver(bytes(path)) == errno.ECONNREFUSED:
            shutil.rmtree(path, ignore_errors=True)


def directory() -> bytes:
    """Starts the driver if need be."""
    global _driver
    with _lock:
        if _driver and not _driver.is_usable():
            unusable, _driver = _driver, None
            unusable.stop()
        if not _driver:
            _remove_leftovers()
            _driver = _Driver()
            at_worker_exit(_stop, priority=0)
        return bytes(_driver.directory)


@atexit.register
def _stop() -> None:
    global _driver
    with _lock:
        if _driver:
            _driver.stop()
            _driver = None


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)
