"""A primary and its standby, and the comparison of two archives."""

import json
from collections.abc import Callable
from typing import Any

from harness.server import Server
from harness.waiting import wait_for


def follow(standby: Server, primary: Server) -> Server:
    """Has the next start of `standby` be with --standby-of."""
    standby.settings["longeron.standby.of"] = primary.control_endpoint
    return standby


def start_standby(
    serve: Callable[..., Server], primary: Server, *arguments: object, **options: Any
) -> Server:
    """Starts a standby with the `serve` fixture, and waits until it has caught up."""
    settings = {"longeron.standby.of": primary.control_endpoint, **options.pop("settings", {})}
    standby = serve(*arguments, settings=settings, **options)
    await_caught_up(standby)
    return standby


def await_caught_up(standby: Server) -> int:
    """Waits for the first time since its start. Returns about how many bytes it had to copy."""
    found = standby.process.wait_for_output(r"has caught up .* having copied ([\d.]+) (\w+)")
    return int(float(found[1]) * 1024 ** "BKMGT".index(found[2][0].upper()))


def await_same_catalog(primary: Server, standby: Server) -> list[dict[str, Any]]:
    """Waits until `list`, which shows ids, positions, times and gaps, is the same on both."""
    seen: list[list[dict[str, Any]]] = []

    def is_same() -> bool:
        seen[:] = primary.json("list"), standby.json("list")
        return seen[0] == seen[1]

    try:
        wait_for(is_same, "the same catalog on both servers")
    except AssertionError as timeout:
        raise AssertionError("\n".join([str(timeout), *map(json.dumps, seen)])) from None
    return seen[0]


def messages(server: Server, *source: object) -> dict[int, str]:
    """Each recording's messages, with their positions and times. `source` is flags."""
    return {
        entry["id"]: server.run(
            "replay", entry["id"], "--format", "json", "--skip-gaps", *source, status=None
        ).stdout
        for entry in server.json("list", *source)
    }


def await_same_archive(primary: Server, standby: Server) -> list[dict[str, Any]]:
    catalog = await_same_catalog(primary, standby)
    assert messages(standby) == messages(primary)
    return catalog
