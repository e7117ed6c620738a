"""Stock's media driver and ours, started from the same settings."""

import tempfile
from pathlib import Path

from harness import longeron, stock

TERM_LENGTH = 65536
WINDOW = TERM_LENGTH // 2

# Timeouts short enough to wait for, and long enough not to fire on a loaded machine.
SETTINGS = {
    "aeron.term.buffer.length": TERM_LENGTH,
    "aeron.ipc.term.buffer.length": TERM_LENGTH,
    "aeron.timer.interval": "20ms",
    "aeron.rcv.status.message.timeout": "50ms",
    "aeron.publication.linger.timeout": "500ms",
    "aeron.image.liveness.timeout": "3s",
    "aeron.nak.unicast.delay": "100us",
    "aeron.CubicCongestionControl.measureRtt": True,
}

# The ids of the system counters that tests read.
BYTES_SENT, BYTES_RECEIVED = 0, 1
NAKS_SENT, NAKS_RECEIVED = 5, 6
STATUS_MESSAGES_SENT, STATUS_MESSAGES_RECEIVED = 7, 8
HEARTBEATS_SENT, HEARTBEATS_RECEIVED = 9, 10
RETRANSMITS_SENT = 11
INVALID_PACKETS = 14
ERRORS = 15
UNBLOCKED_PUBLICATIONS = 19
LOSS_GAP_FILLS = 23
CLIENT_TIMEOUTS = 24
RESOLUTION_CHANGES = 25
ERROR_FRAMES_RECEIVED, ERROR_FRAMES_SENT = 38, 39
PUBLICATIONS_REVOKED = 40
IMAGES_REJECTED = 42


class Driver:
    """`kind` is "stock" or "longeron". `prefix` goes before the command, to enter a namespace."""

    def __init__(self, processes, memory, kind, settings=None, prefix=()):
        self.processes = processes
        self.kind = kind
        self.dir = Path(tempfile.mkdtemp(dir=memory)) / "aeron"
        settings = {**SETTINGS, **(settings or {})}
        if kind == "stock":
            self.command = [*prefix, *stock.media_driver(self.dir, settings)]
        else:
            defined = stock.define({"aeron.dir": self.dir, **settings})
            self.command = [*prefix, *longeron("serve", "--only", "driver", *defined)]
        self.start()

    def start(self):
        self.process = stock.wait_for_driver(self.processes.start(self.command), self.dir)

    def stop(self):
        """A clean stop, so that a crash or a leak of ours fails the run."""
        self.process.stop(status=0 if self.kind == "longeron" else None)

    def log_files(self):
        return list(self.dir.glob("*/*.logbuffer"))
