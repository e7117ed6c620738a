"""Exceptions and warnings. The extension calls the functions here."""

import errno
import os
import sys
import warnings
from types import FrameType
from typing import Any, NoReturn

from longeron._records import Gap, GapFields, gap_of


class Error(Exception):
    """Any failure of Longeron's. Its text names the cause and the remedy."""


class ArgumentError(Error, ValueError):
    """What was asked for makes no sense, or cannot be done with these recordings."""


class NoArchiveError(Error, FileNotFoundError):
    """The directory holds no archive."""


class NotFoundError(Error, LookupError):
    """A stream or an id that was named has no recording."""


class DisconnectedError(Error, ConnectionError):
    """The server cannot be reached, or has gone."""


class DriverOnlyError(DisconnectedError):
    """This host has a media driver, and no archive."""


class NotPrimaryError(Error):
    """The server is a standby, and takes no changes. The text names its primary."""


class NoStandbyError(Error):
    """The server has no standby, so nothing is replicated."""


class TimedOutError(Error, TimeoutError):
    """The server did not answer, or a wait was over first."""


class AccessError(Error, PermissionError):
    """The credentials were refused, or do not allow this."""


class DecodeError(Error, ValueError):
    """A payload does not fit `dtype=` or `schema=`. The text names its recording and position."""


class MissingDataError(Error):
    """Messages of the range cannot be given. The text says which, and why."""


class GapError(MissingDataError):
    """They were lost before they could be recorded. `gap` has the details."""

    def __init__(self, text: str, gap: Gap | None = None) -> None:
        super().__init__(text)
        self.gap = gap


class DamageError(MissingDataError):
    """They were recorded, and the archive's files are damaged."""


class PurgedError(MissingDataError):
    """They were purged or truncated during the read, or the read is ahead of a failover."""


class GapWarning(UserWarning):
    """A read went past `gap`: a possible one, a late join, or with `skip_gaps=True` any."""

    def __init__(self, gap: Gap) -> None:
        super().__init__(gap)
        self.gap = gap


class SchemaWarning(UserWarning):
    """A read went past messages of a type that only a later version of the schema has."""


_KINDS: dict[int, type[Exception]] = {
    errno.EINVAL: ArgumentError,
    errno.ENOTSUP: ArgumentError,
    errno.EMSGSIZE: ArgumentError,
    errno.ENOTDIR: NoArchiveError,
    errno.ENOENT: NotFoundError,
    errno.ECONNREFUSED: DisconnectedError,
    errno.ECONNRESET: DisconnectedError,
    errno.EHOSTUNREACH: DisconnectedError,
    errno.EAGAIN: DisconnectedError,  # Only a standby answers, and it lacks what is needed.
    errno.EROFS: NotPrimaryError,
    errno.EUNATCH: NoStandbyError,
    errno.ENODEV: DriverOnlyError,
    errno.ETIMEDOUT: TimedOutError,
    errno.EACCES: AccessError,
    errno.EPERM: AccessError,
    errno.EDOM: DecodeError,
    errno.EBADMSG: DamageError,
    errno.ERANGE: PurgedError,
    errno.ENOMEM: MemoryError,
}


def error_for(code: int, text: str, gap: GapFields | None) -> Exception:
    """The exception for one of the library's failures."""
    if code == errno.ENOLINK:
        return GapError(text, gap_of(gap) if gap else None)
    return _KINDS.get(code, Error)(text)


def warn_of(cause: GapFields | str) -> None:
    """Warns, in the name of the first caller outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        level, frame = level + 1, frame.f_back
    warning = SchemaWarning(cause) if isinstance(cause, str) else GapWarning(gap_of(cause))
    warnings.warn(warning, stacklevel=level)


def raise_after_consumer(error: BaseException) -> str:
    """Has `error` raised in the frame that called an Arrow consumer. Returns a text for it.

    Arrow carries only a code and a text, of which the consumer makes an ordinary exception. Ctrl-C
    must not become one, which `except Exception` would swallow. A trace function can raise in its
    place, and Python then removes it. Under a debugger, whose own must stay, the text has to do.
    """

    def raise_it(frame: FrameType, event: str, argument: Any) -> NoReturn:
        frame.f_trace = None
        raise error from None

    caller = sys._getframe().f_back
    text = f"the read was stopped by {type(error).__name__}" + (f": {error}" if error.args else "")
    if caller and sys.gettrace() is None:
        caller.f_trace = raise_it
        sys.settrace(lambda frame, event, argument: None)
    return text
