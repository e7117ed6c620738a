"""A file system on a device whose writes take milliseconds, as a network volume's do."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Processes, wait_for

WRITE_MS = 2


@contextlib.contextmanager
def slow_disk(parent: Path) -> Iterator[Path]:
    """The device is in memory, so two of them do not hold each other up. It needs root."""
    with (
        tempfile.TemporaryDirectory(dir=parent, prefix="longeron-bench-") as scratch,
        Processes(Path(scratch)) as processes,
    ):
        device, top = Path(scratch, "device", "disk"), Path(scratch, "top")
        device.parent.mkdir()
        top.mkdir()
        server = ["nbdkit", "--single", "--filter=delay", "memory", "8G", f"wdelay={WRITE_MS}ms"]
        fuse = processes.start(["nbdfuse", device, "--command", *server])
        wait_for(device.exists, "the device")
        try:
            processes.run(["mkfs.ext4", "-q", "-E", "lazy_journal_init=1", device])
            processes.run(["mount", "-o", "loop,noinit_itable", device, top])
            try:
                yield top
            finally:
                processes.run(["umount", top])
        finally:
            processes.run(["umount", "--lazy", device.parent])
            fuse.wait()
