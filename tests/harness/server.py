"""The binary under test, and `longeron serve` as a fixture."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.ports import free_port
from harness.process import Process, Processes

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ.get("LONGERON_BUILD_DIR", REPOSITORY / "build")).resolve()
LONGERON = BUILD_DIR / "longeron"

# Small files and short waits keep tests quick. Stock's servers take the same names.
QUICK_SETTINGS = {
    "aeron.term.buffer.length": "256k",
    "aeron.ipc.term.buffer.length": "256k",
    "aeron.timer.interval": "20ms",
    "aeron.publication.linger.timeout": "200ms",
    "aeron.archive.segment.file.length": "1m",
}


def longeron(*arguments: object) -> list[object]:
    """A command line for Processes.start or Processes.run."""
    return [LONGERON, *arguments]


class Server:
    """One `longeron serve`, with directories and a control port that outlast its restarts.

    `settings` holds stock property names, over QUICK_SETTINGS; the value None leaves one unset.
    `prefix` goes before every command, to enter a network namespace, say.
    """

    def __init__(
        self,
        processes: Processes,
        memory: Path,
        *arguments: object,
        settings: Mapping[str, object] | None = None,
        env: Mapping[str, object] | None = None,
        dir: Path | None = None,
        archive_dir: Path | None = None,
        prefix: Sequence[object] = (),
    ):
        self.processes = processes
        self.arguments = list(arguments)
        self.env = env
        self.prefix = prefix
        self.dir = dir or Path(tempfile.mkdtemp(dir=memory)) / "aeron"
        self.archive_dir = (
            archive_dir or Path(tempfile.mkdtemp(dir=processes.directory)) / "archive"
        )
        self.control_port = free_port()
        self.control_endpoint = f"localhost:{self.control_port}"
        self.control_channel = f"aeron:udp?endpoint={self.control_endpoint}"
        self.settings: dict[str, object] = {
            **QUICK_SETTINGS,
            "aeron.dir": self.dir,
            "aeron.archive.dir": self.archive_dir,
            "aeron.archive.control.channel": self.control_channel,
            **(settings or {}),
        }

    def serve_command(self) -> list[object]:
        defines = [
            f"-D{name}={value}" for name, value in self.settings.items() if value is not None
        ]
        return [*self.prefix, *longeron("serve", *defines, *self.arguments)]

    def start(self) -> "Server":
        """Starts it, or starts it again, and waits for the start-up line."""
        self.process = self.processes.start(self.serve_command(), env=self.env)
        self.process.wait_for_output(r"\bLongeron \S+ is ready\b.*\n")
        return self

    def stop(self) -> None:
        """A clean stop, which must succeed."""
        self.process.stop(status=0)

    def kill(self) -> None:
        self.process.kill()

    def command(self, name: str, *arguments: object) -> list[object]:
        return [*self.prefix, *longeron(name, "--dir", self.dir, *arguments)]

    def spawn(self, name: str, *arguments: object, **options: Any) -> Process:
        """Starts a command against this server: spawn("sub", channel, 7)."""
        return self.processes.start(self.command(name, *arguments), **options)

    def run(self, name: str, *arguments: object, **options: Any) -> Process:
        """As `spawn`, to the command's end: run("pub", channel, 7, input="a\\n", status=0)."""
        return self.processes.run(self.command(name, *arguments), **options)

    def json(self, name: str, *arguments: object) -> Any:
        """The value that a report prints: json("list")."""
        return json.loads(self.run(name, *arguments, "--json").stdout)

    def counters(self, type_id: int | None = None) -> list[dict[str, Any]]:
        """The driver's counters, each with its id, type_id, value and label."""
        return [c for c in self.json("stat")["counters"] if type_id in (None, c["type_id"])]
