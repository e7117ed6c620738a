"""A server's place in a pair, its promotion, and backups."""

import os
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from longeron import _native
from longeron._address import Address, Fields, PathLike, absolute
from longeron._errors import ArgumentError, MissingDataError
from longeron._query import flag
from longeron._records import EPOCH

_PRIMARY = 1  # Of enum lgn_archive_role_kind.
# enum lgn_role_flags.
_PAIRED, _CONNECTED, _COMPLETE, _USES_ETCD, _HAS_LEASE, _CAN_FAIL_OVER, _HANDED_OVER = (
    1 << bit for bit in range(7)
)
_WITHOUT_HANDOVER, _FORCE = 1, 2  # enum lgn_promote_flags.
_SECOND_ADDRESS = re.compile(r", *(aeron:|[^=|,]+:\d+ *(,|$))")


@dataclass(frozen=True, slots=True)
class Role:
    """What `longeron role` shows. A server that has no standby is a primary."""

    server: str
    """The control channel of the one that answered."""
    role: Literal["primary", "standby"]
    epoch: int
    paired: bool
    connected: bool
    """To the other server."""
    complete: bool
    """The standby has caught up with all history, at some time."""
    peer: str | None
    peer_heard: datetime | None
    lag_bytes: int
    lag_ns: int
    uses_etcd: bool
    has_lease: bool
    can_fail_over: bool
    problem: str | None


@dataclass(frozen=True, slots=True)
class Promotion:
    """What `Archive.promote` has done."""

    epoch: int
    promoted: bool
    """False if the server was the primary already."""
    handed_over: bool
    """The old primary took part, so nothing is lost."""


@dataclass(frozen=True, slots=True)
class Backup:
    """What one run of `Archive.backup` has done."""

    time: datetime
    """The moment that the backup is of."""
    recordings: int
    copied_bytes: int
    set_aside_bytes: int
    """What the archive has cut off or replaced, and is now under longeron/set-aside/."""
    deleted_recordings: int
    changed_recordings: int
    """The archive deleted parts of these before they were copied."""


def server_fields(address: Address) -> Fields:
    if address.directory:
        raise ArgumentError("a directory has no role; open its server")
    return address.fields()


def role_of(address: Address) -> Role:
    kind, flags, epoch, lag_bytes, lag_ns, heard_ms, peer, problem, server = _native.role(
        server_fields(address)
    )
    return Role(
        server=server,
        role="primary" if kind == _PRIMARY else "standby",
        epoch=epoch,
        paired=bool(flags & _PAIRED),
        connected=bool(flags & _CONNECTED),
        complete=bool(flags & _COMPLETE),
        peer=peer or None,
        peer_heard=EPOCH + timedelta(milliseconds=heard_ms) if heard_ms > 0 else None,
        lag_bytes=lag_bytes,
        lag_ns=lag_ns,
        uses_etcd=bool(flags & _USES_ETCD),
        has_lease=bool(flags & _HAS_LEASE),
        can_fail_over=bool(flags & _CAN_FAIL_OVER),
        problem=problem or None,
    )


def promote(address: Address, without_handover: bool, force: bool) -> Promotion:
    wanted = (
        flag("without_handover", without_handover) * _WITHOUT_HANDOVER
        | flag("force", force) * _FORCE
    )
    if _SECOND_ADDRESS.search(address.control_channel or ""):
        raise ArgumentError("this is a pair; open the one server that is to be the primary")
    fields = server_fields(address)
    kind, _, epoch_before, *_ = _native.role(fields)
    _native.promote(fields, wanted)
    _, flags, epoch, *_ = _native.role(fields)
    promoted = kind != _PRIMARY or epoch != epoch_before
    return Promotion(epoch, promoted, promoted and bool(flags & _HANDED_OVER))


def back_up(address: Address, directory: PathLike, prune: bool) -> Backup:
    path = absolute(directory)
    epoch_ms, recordings, copied, missed, set_aside, deleted, changed = _native.backup(
        address.fields(), path, flag("prune", prune)
    )
    if missed:
        raise MissingDataError(
            f"the backup has new gaps of {missed} bytes, which the archive had deleted or lost to "
            f"damage; see longeron.open({os.fsdecode(path)!r}).gaps()"
        )
    time = EPOCH + timedelta(milliseconds=epoch_ms)
    return Backup(time, recordings, copied, set_aside, deleted, changed)
