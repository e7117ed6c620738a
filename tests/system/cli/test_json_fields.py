"""Each field that a report prints is in its command's section of the manual."""

import json
import re

from harness import REPOSITORY, longeron
from system.cli.support import IPC, numbered_lines, record

MANUAL = (REPOSITORY / "docs/command-line.md").read_text()


def fields(value):
    if isinstance(value, list):
        return {name for item in value for name in fields(item)}
    return set(value) | fields(list(value.values())) if isinstance(value, dict) else set()


def test_every_field_is_in_the_manual(processes, serve, scratch):
    server, standby = serve(), serve()
    record(server, 1, numbered_lines(10))
    server.run("pub", f"{IPC}?mtu=100", 1, status=1)
    reports = [
        ("record", server.json("record", IPC, 2)),
        ("record", server.json("record", IPC, 2, "--stop")),
        ("list", server.json("list")),
        ("replicate", standby.json("replicate", 0, "--source", server.control_endpoint)),
        ("truncate", standby.json("truncate", 0, 64)),
        ("purge", standby.json("purge", 0, "--dry-run")),
        ("purge", standby.json("purge", 0)),
        ("backup", server.json("backup", server.archive_dir.parent / "backup")),
        ("role", server.json("role")),
        ("errors", server.json("errors")),
    ]
    (scratch / "bucket").mkdir()
    url = f"file://{scratch}/bucket"
    server.stop()
    server.arguments = ["--tier", url]
    server.start().process.wait_for_output("writes to")
    server.stop()
    for command, *rest in ("restore", url), ("thaw",):
        report = longeron(command, *rest, "--archive-dir", scratch / "restored", "--json")
        reports.append((command, json.loads(processes.run(report).stdout)))
    (server.archive_dir / "archive.catalog").unlink()
    verify = longeron("verify", "--archive-dir", server.archive_dir, "--json")
    reports.append(("verify", json.loads(processes.run(verify, status=1).stdout)))

    for command, report in reports:
        (section,) = re.findall(rf"^## [^\n]*\b{command}\b.*?(?=^## )", MANUAL, re.M | re.S)
        assert fields(report)
        assert fields(report) <= set(re.findall(r"`(\w+)`", section)), command
