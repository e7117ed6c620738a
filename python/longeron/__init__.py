"""Aeron recordings as data: read them into data frames, follow them live, and publish.

    archive = longeron.open("aeron-archive")
    ticks = polars.DataFrame(archive.read(streams=[1001, 1002], since="09:30", until="09:31"))

`open` gives an `Archive`, whose methods do the rest.
"""

from longeron import _native
from longeron._archive import Archive, open
from longeron._errors import (
    AccessError,
    ArgumentError,
    DamageError,
    DecodeError,
    DisconnectedError,
    Error,
    GapError,
    GapWarning,
    MissingDataError,
    NoArchiveError,
    NoStandbyError,
    NotFoundError,
    NotPrimaryError,
    PurgedError,
    SchemaWarning,
    TimedOutError,
)
from longeron._follower import Follower
from longeron._pair import Backup, Promotion, Role
from longeron._publication import Publication
from longeron._records import Gap, Message, Recording
from longeron._schema import Tables
from longeron._table import Table

__version__: str = _native.version

__all__ = [
    "AccessError",
    "Archive",
    "ArgumentError",
    "Backup",
    "DamageError",
    "DecodeError",
    "DisconnectedError",
    "Error",
    "Follower",
    "Gap",
    "GapError",
    "GapWarning",
    "Message",
    "MissingDataError",
    "NoArchiveError",
    "NoStandbyError",
    "NotFoundError",
    "NotPrimaryError",
    "Promotion",
    "Publication",
    "PurgedError",
    "Recording",
    "Role",
    "SchemaWarning",
    "Table",
    "Tables",
    "TimedOutError",
    "open",
]

for _name in __all__:
    globals()[_name].__module__ = __name__
