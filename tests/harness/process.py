"""Child processes whose output is kept in files, and that never outlive their test."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.waiting import TIMEOUT, wait_for

_SHOWN_BYTES = 6000
_SANITIZER_REPORT = re.compile(r"^SUMMARY: \w+Sanitizer|: runtime error: ", re.MULTILINE)


def environment(extra: Mapping[str, object] | None = None) -> dict[str, str]:
    """This process's environment, less whatever would configure the program under test."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("AERON_", "LONGERON_"))}
    return kept | {name: str(value) for name, value in (extra or {}).items()}


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _SHOWN_BYTES))
        return file.read().decode(errors="replace")


class Process:
    """A running command. Standard input is a pipe, unless `input` or `stdin` gives it."""

    def __init__(
        self,
        command: Sequence[object],
        files: Path,
        env: Mapping[str, object] | None = None,
        input: str | bytes | None = None,
        **options: Any,
    ):
        self.command = [str(word) for word in command]
        self.stdout_path = Path(f"{files}.out")
        self.stderr_path = Path(f"{files}.err")
        with contextlib.ExitStack() as opened:
            streams: dict[str, Any] = {
                "stdin": subprocess.PIPE,
                "stdout": opened.enter_context(self.stdout_path.open("wb")),
                "stderr": opened.enter_context(self.stderr_path.open("wb")),
            }
            if input is not None:
                path = Path(f"{files}.in")
                path.write_bytes(input.encode() if isinstance(input, str) else input)
                streams["stdin"] = opened.enter_context(path.open("rb"))
            self.popen = subprocess.Popen(
                self.command, env=environment(env), start_new_session=True, **(streams | options)
            )
        self.pid = self.popen.pid

    @property
    def output(self) -> bytes:
        """Standard output so far, byte for byte."""
        return self.stdout_path.read_bytes()

    @property
    def stdout(self) -> str:
        return self.output.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_path.read_bytes().decode(errors="replace")

    @property
    def returncode(self) -> int | None:
        return self.popen.poll()

    @property
    def running(self) -> bool:
        return self.returncode is None

    def write(self, data: str | bytes) -> None:
        assert self.popen.stdin
        self.popen.stdin.write(data.encode() if isinstance(data, str) else data)
        self.popen.stdin.flush()

    def close_input(self) -> None:
        if self.popen.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.popen.stdin.close()

    def wait_for_output(self, pattern: str, timeout: float = TIMEOUT) -> re.Match[str]:
        """Waits for a regular expression on either stream. Fails at once if the process ends."""

        def found() -> re.Match[str] | None:
            running = self.running
            match = re.search(pattern, f"{self.stdout}\n{self.stderr}", re.MULTILINE)
            assert match or running, f"ended without printing {pattern!r}:\n{self}"
            return match

        return wait_for(found, f"{pattern!r} from {shlex.join(self.command)}", timeout)

    def wait(self, status: int | None = 0, timeout: float = TIMEOUT) -> int:
        """Waits for the end, and checks the exit status unless `status` is None."""
        wait_for(lambda: not self.running, f"the end of {shlex.join(self.command)}", timeout)
        assert status in (None, self.returncode), f"expected exit status {status}:\n{self}"
        return self.popen.returncode

    def signal(self, number: int) -> None:
        """After SIGSTOP it waits for the stop, since threads run on until one takes the signal."""
        self.popen.send_signal(number)
        if number == signal.SIGSTOP and self.running:
            os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def stop(self, status: int | None = None, timeout: float = TIMEOUT) -> int:
        """SIGTERM, then as `wait`."""
        self.signal(signal.SIGTERM)
        return self.wait(status, timeout)

    def kill(self) -> None:
        """SIGKILL, to the process and to the children in its group."""
        if self.running:
            os.killpg(self.pid, signal.SIGKILL)
            self.popen.wait()
        self.close_input()

    def __str__(self) -> str:
        state = "running" if self.running else f"exit status {self.returncode}"
        parts = [f"$ {shlex.join(self.command)}  (pid {self.pid}, {state})"]
        for name, path in ("stdout", self.stdout_path), ("stderr", self.stderr_path):
            if text := _tail(path).rstrip():
                parts.append(f"--- {name}\n{text}")
        return "\n".join(parts)


class Processes:
    """Starts processes in `directory`, and ends those that are left on leaving a `with` block."""

    open_groups: list["Processes"] = []  # Whose output a failed test shows.

    def __init__(self, directory: Path):
        self.directory = directory
        self.started: list[Process] = []

    def start(self, command: Sequence[object], **options: Any) -> Process:
        """Takes `env` (added variables), `input` (text or bytes) and subprocess.Popen's options."""
        files = self.directory / f"{len(self.started)}-{Path(str(command[0])).name}"
        options.setdefault("cwd", self.directory)
        self.started.append(Process(command, files, **options))
        return self.started[-1]

    def run(
        self,
        command: Sequence[object],
        status: int | None = 0,
        timeout: float = TIMEOUT,
        **options: Any,
    ) -> Process:
        """Runs a command to its end, and checks its exit status unless `status` is None."""
        process = self.start(command, **options)
        process.close_input()
        process.wait(status, timeout)
        return process

    def __enter__(self) -> "Processes":
        Processes.open_groups.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        Processes.open_groups.remove(self)
        for process in reversed(self.started):
            process.kill()
        for process in self.started:
            assert not _SANITIZER_REPORT.search(process.stderr), f"sanitizer report:\n{process}"
