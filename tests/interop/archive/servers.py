"""Stock's archive behind the interface of harness.Server, and the Java scenarios that use either.

With INTEROP_ARCHIVE=stock, the scenarios run against stock in place of Longeron. That is how a new
one is shown to describe stock's behaviour and not just ours.
"""

import json
import os
import struct
import time
from pathlib import Path

from harness import Server, free_port, stock, wait_for

AGAINST_STOCK = os.environ.get("INTEROP_ARCHIVE") == "stock"

# What the scenarios assume of a server. The timeouts leave room for a loaded machine.
SETTINGS = {
    "aeron.term.buffer.length": "64k",
    "aeron.ipc.term.buffer.length": "64k",
    "aeron.archive.segment.file.length": "128k",
    "aeron.archive.max.concurrent.recordings": 100,
    "aeron.archive.connect.timeout": "30s",
    "aeron.archive.replication.channel": "aeron:udp?endpoint=localhost:0",
    "aeron.client.liveness.timeout": "40s",
    "aeron.publication.unblock.timeout": "60s",
}

_ACTIVITY_TIMESTAMP_OFFSET = 16


class StockServer(Server):
    """ArchivingMediaDriver. `run` and `spawn` still run Longeron's commands, as its clients."""

    def serve_command(self):
        return stock.archive(self.dir, self.archive_dir, self.control_port, self.settings)

    def start(self):
        """Stock refuses a directory until 10 s after the heartbeat of a server that crashed."""
        before = self._heartbeat()
        wait_for(lambda: time.time() > before / 1000 + 10, "the mark file to go stale")
        self.process = self.processes.start(self.serve_command())

        def ready():
            assert self.process.running, str(self.process)
            return self._heartbeat() > before

        wait_for(ready, "the stock archive's first heartbeat")
        return self

    def _heartbeat(self):
        try:
            with (self.archive_dir / "archive-mark.dat").open("rb") as mark:
                header = mark.read(_ACTIVITY_TIMESTAMP_OFFSET + 8)
            (time_ms,) = struct.unpack_from("<q", header, _ACTIVITY_TIMESTAMP_OFFSET)
        except (FileNotFoundError, struct.error):
            return 0
        return time_ms if 0 < time_ms < 2**63 - 1 else 0

    def stop(self):
        self.process.stop(status=143)


class StockDriver(Server):
    def start(self):
        self.process = self.processes.start(stock.media_driver(self.dir, self.settings))
        stock.wait_for_driver(self.process, self.dir)
        return self

    def stop(self):
        self.process.stop(status=143)


def _locate(name, server):
    return {
        f"{name}.dir": server.dir,
        f"{name}.archive.dir": server.archive_dir,
        f"{name}.control": server.control_channel,
        f"{name}.stock": isinstance(server, StockServer),
    }


def start_java(server, main, *arguments, source=None, properties=None):
    """Starts a class of the folder java/ as a client of `server`."""
    defined = {
        **_locate("server", server),
        **(_locate("source", source) if source else {}),
        "ports": ",".join(str(free_port()) for _ in range(10)),
        **(properties or {}),
    }
    classes = [stock.compile_java(Path(__file__).parent / "java")]
    command = stock.java(f"archive.{main}", *arguments, properties=defined, classes=classes)
    return server.processes.start(command)


def run_java(server, main, *arguments, **options):
    """As `start_java`, to a successful end. Returns the standard output."""
    process = start_java(server, main, *arguments, **options)
    process.wait(timeout=240)
    return process.stdout


def run_scenarios(server, group, *scenario, **options):
    """Runs a Java class of scenarios, or the one named."""
    return run_java(server, "Scenarios", group, *scenario, **options)


def served_contents(server):
    """Every recording, as the stock client lists and replays it."""
    return [json.loads(line) for line in run_scenarios(server, "Directory", "print").splitlines()]
