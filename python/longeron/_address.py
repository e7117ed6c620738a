"""Where an archive is: what `open` was given, checked and fixed."""

import math
import numbers
import os
import re
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from longeron import _driver
from longeron._errors import ArgumentError, NoArchiveError
from longeron._query import flag, stream_id

PathLike: TypeAlias = str | os.PathLike[str]

# As native/connection.c reads it.
Fields: TypeAlias = tuple[
    bytes | None, bytes | None, str | None, str | None, bytes, bytes, int, int, int
]

_FILE_TIER = "file://"
_TIERS = ("s3://", _FILE_TIER)
_HOST_AND_PORT = re.compile(r"(\[[^]/]+\]|[^:/,\s]+):\d+")
_REPLICATED_ONLY = 2  # Of enum lgn_archive_flags.


@dataclass(frozen=True)
class Address:
    """A directory of files; or a server, which is remote if it has a control channel."""

    directory: bytes | None = None
    driver_dir: bytes | None = None
    control_channel: str | None = None
    response_channel: str | None = None
    control_stream: int = 0
    login: bytes = field(default=b"", repr=False)
    timeout_ns: int = 0
    replicated_only: bool = False

    @property
    def has_own_driver(self) -> bool:
        return self.control_channel is not None and self.driver_dir is None

    def fields(self) -> Fields:
        """For the extension. It starts this process's own driver, where that is needed."""
        credentials, answer, *_ = [*self.login.splitlines(), b"", b""]
        return (
            self.directory,
            _driver.directory() if self.has_own_driver else self.driver_dir,
            self.control_channel,
            self.response_channel,
            credentials,
            answer,
            self.control_stream,
            self.timeout_ns,
            _REPLICATED_ONLY if self.replicated_only else 0,
        )

    def seeing(self, replicated: bool) -> "Address":
        """For a read of only what is replicated, if that is asked for."""
        if flag("replicated", replicated) and self.directory:
            raise ArgumentError("only a server says what is replicated; open that, not its files")
        return replace(self, replicated_only=bool(replicated))

    def __str__(self) -> str:
        path = self.directory or self.driver_dir
        return self.control_channel or (os.fsdecode(path) if path else "this host's server")


def nanoseconds(name: str, seconds: float) -> int:
    if not isinstance(seconds, numbers.Real):
        raise TypeError(f"{name} is {seconds!r}; give a number of seconds")
    if math.isnan(seconds) or seconds < 0:
        raise ArgumentError(f"{name} is {seconds}; give zero or more seconds")
    return int(min(seconds, 10**9) * 1e9)


def absolute(path: PathLike) -> bytes:
    """So that a later change of directory does not move it."""
    path = os.fsdecode(path)
    if path.startswith(_TIERS):
        raise ArgumentError("a tier's URL can only be read, and this needs a directory")
    if not os.fspath(path) or b"\0" in os.fsencode(path):
        raise ArgumentError(
            f"{path!r} is no path; give a directory, or None for this host's server"
        )
    return os.fsencode(os.path.join(os.getcwd(), os.path.expanduser(path)))


def _is_server(text: str) -> bool:
    return text.startswith("aeron:") or bool(_HOST_AND_PORT.match(text))


def _control_channel(source: PathLike | None) -> str | None:
    if not isinstance(source, str) or source.startswith(_TIERS):
        return None
    if source.startswith("aeron:"):
        return source
    first, comma, rest = source.partition(",")
    if not _HOST_AND_PORT.fullmatch(first) or (comma and not _is_server(rest.strip())):
        return None
    channel = f"aeron:udp?endpoint={source}"
    if os.path.isdir(source):
        raise ArgumentError(
            f'"{source}" could be a directory or a server; write "./{source}" or "{channel}"'
        )
    return channel


def _files(source: PathLike) -> Address:
    if isinstance(source, str) and source.startswith(_TIERS) and "\0" not in source:
        is_file = source.startswith(_FILE_TIER) and source != _FILE_TIER
        path = absolute(source.removeprefix(_FILE_TIER)) if is_file else b""
        return Address(directory=os.fsencode(_FILE_TIER) + path if path else os.fsencode(source))
    path = absolute(source)
    if not os.path.isdir(path):
        raise NoArchiveError(
            f"{os.fsdecode(path)} is not a directory; give an archive's directory, HOST:PORT for a "
            "remote server, or nothing for this host's"
        )
    if os.path.exists(path + b"/cnc.dat") and not os.path.exists(path + b"/archive.catalog"):
        raise NoArchiveError(f"{source} is a media driver's directory; give it as dir=")
    return Address(directory=path)


def address_of(
    source: PathLike | None,
    dir: PathLike | None,
    credentials: str | bytes | None,
    response_channel: str | None,
    control_stream: int | None,
    timeout: float,
) -> Address:
    """Checks the arguments of `open`."""
    channel = _control_channel(source)
    if source is not None and channel is None:
        if any(each is not None for each in (dir, credentials, response_channel, control_stream)):
            raise ArgumentError(
                f"{source} is read as a directory, which takes no dir, credentials, "
                "response_channel or control_stream; a server is HOST:PORT"
            )
        return _files(source)
    if not isinstance(credentials, str | bytes | None):
        raise TypeError(f'credentials is a {type(credentials).__name__}; give "user:secret"')
    if not isinstance(response_channel, str | None):
        raise TypeError(f"response_channel is {response_channel!r}; give a channel's URI")
    if dir is None and channel is None:
        dir = os.environ.get("AERON_DIR") or None
    if credentials is None:
        credentials = os.environ.get("LONGERON_LOGIN", "")
    return Address(
        driver_dir=None if dir is None else absolute(dir),
        control_channel=channel,
        response_channel=response_channel,
        control_stream=0 if control_stream is None else stream_id("control_stream", control_stream),
        login=os.fsencode(credentials),
        timeout_ns=max(nanoseconds("timeout", timeout), 10**6),
    )
