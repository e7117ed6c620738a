"""A small file system that a test can fill."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pytest

from harness.process import Processes


class SmallDisk:
    """It is mounted at `path` for commands run under `prefix`, which includes the `host`'s."""

    def __init__(self, processes: Processes, size: str = "32m", host: Sequence[object] = ()):
        self.path = Path(tempfile.mkdtemp(dir=processes.directory))
        is_root = os.geteuid() == 0
        unshare = [*host, "unshare", "--mount"]
        if not is_root and not host:
            unshare += ["--user", "--map-root-user"]
        mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "none", self.path]
        probe = [str(word) for word in (*unshare, *mount)]
        if subprocess.run(probe, capture_output=True, check=False).returncode != 0:
            pytest.skip("no private mount can be made here")
        holder = processes.start(
            [*unshare, "sh", "-c", '"$@" && echo mounted && exec cat', "-", *mount]
        )
        holder.wait_for_output("mounted")
        user = [] if is_root else ["--user", "--preserve-credentials"]
        network = ["--net"] if host else []
        self.prefix = ["nsenter", f"--target={holder.pid}", *user, *network, "--mount"]
        self._filler = Path(f"/proc/{holder.pid}/root{self.path}/filler")

    def fill(self) -> None:
        with self._filler.open("ab", buffering=0) as filler, contextlib.suppress(OSError):
            while True:
                filler.write(bytes(1 << 16))

    def make_room(self) -> None:
        self._filler.unlink(missing_ok=True)
