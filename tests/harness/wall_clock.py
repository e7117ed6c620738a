"""A wall clock that a test can step, for the processes that it gives it to."""

import os
import struct
import subprocess
from pathlib import Path


class WallClock:
    """Pass `env` to a process. The host's clock, and so that of files, is left alone."""

    def __init__(self, directory: Path):
        library = directory / "wall_clock.so"
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        self.path = directory / "wall_clock.error"
        self.path.write_bytes(bytes(8))
        self.env = {
            "LD_PRELOAD": library,
            "WALL_CLOCK_ERROR": self.path,
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def put_out_by(self, seconds: float) -> None:
        with self.path.open("r+b") as file:
            file.write(struct.pack("q", round(seconds * 1000)))
