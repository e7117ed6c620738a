"""Times one way of getting order-book records into columns, and prints one JSON object.

    frames.py longeron ARCHIVE_DIR
    frames.py databento|databento-raw|databento-array DBN_FILE

It runs in an environment that has those packages.
"""

import json
import sys
import time
from collections.abc import Callable

import databento
import numpy
import pyarrow
import pyarrow.compute

import longeron

RECORD = numpy.dtype(
    [
        ("length", "u1"),
        ("rtype", "u1"),
        ("publisher_id", "<u2"),
        ("instrument_id", "<u4"),
        ("ts_event", "<u8"),
        ("order_id", "<u8"),
        ("price", "<i8"),
        ("size", "<u4"),
        ("flags", "u1"),
        ("channel_id", "u1"),
        ("action", "S1"),
        ("side", "S1"),
        ("ts_recv", "<u8"),
        ("ts_in_delta", "<i4"),
        ("sequence", "<u4"),
    ]
)


def _ours(path: str) -> tuple[int, int]:
    with longeron.open(path) as archive:
        table = pyarrow.table(archive.read(dtype=RECORD))
    return table.num_rows, pyarrow.compute.sum(table["size"]).as_py()


def _theirs(path: str) -> tuple[int, int]:
    frame = databento.DBNStore.from_file(path).to_df()
    return len(frame), int(frame["size"].sum())


def _theirs_raw(path: str) -> tuple[int, int]:
    store = databento.DBNStore.from_file(path)
    frame = store.to_df(price_type="fixed", pretty_ts=False, map_symbols=False)
    return len(frame), int(frame["size"].sum())


def _theirs_array(path: str) -> tuple[int, int]:
    records = databento.DBNStore.from_file(path).to_ndarray()
    return len(records), int(records["size"].sum())


def main() -> None:
    ways: dict[str, Callable[[str], tuple[int, int]]] = {
        "longeron": _ours,
        "databento": _theirs,
        "databento-raw": _theirs_raw,
        "databento-array": _theirs_array,
    }
    read, path = ways[sys.argv[1]], sys.argv[2]
    read(path)  # Libraries import more at their first use.
    began = time.perf_counter()
    messages, sizes = read(path)
    elapsed = time.perf_counter() - began
    print(json.dumps({"ms": 1000 * elapsed, "messages": messages, "sizes": sizes}))


main()
