"""Messages to send, and ways to watch a command as a person would."""

import os
import pty
import random
import select
import signal
import struct

from harness import BUILD_DIR, Process, Processes, Server, is_ready, wait_for

IPC = "aeron:ipc"
BINARY = ("--format", "binary")
SEGMENT = 1 << 20  # As the harness sets it.
FRAME = 64  # What each of the numbered lines takes.
THREE_SEGMENTS = 40_000


def numbered_lines(count: int, first: int = 0) -> str:
    return "".join(f"message {i}\n" for i in range(first, first + count))


def random_messages(count: int, longest: int, seed: int = 1) -> list[bytes]:
    chance = random.Random(seed)
    return [chance.randbytes(chance.choice([40, chance.randrange(longest)])) for _ in range(count)]


def framed(messages: list[bytes]) -> bytes:
    return b"".join(struct.pack("<I", len(message)) + message for message in messages)


def recordings(server: Server, stream: int) -> list[dict]:
    return server.json("list", "--stream", stream)


def record(server: Server, stream: int, data: str | bytes, *flags: object) -> dict:
    """Records `data` over IPC, and returns the recording as `list` shows it."""
    server.run("pub", IPC, stream, "--record", *flags, input=data)
    return recordings(server, stream)[-1]


def extend(server: Server, recording: int, lines: str) -> None:
    peer = BUILD_DIR / "tests" / "extend_peer"
    server.processes.run([peer, server.dir, recording], input=lines)


def await_recorded(server: Server, stream: int, position: int) -> dict:
    """Waits until the stream's latest recording has reached `position`."""

    def reached() -> dict | None:
        found = recordings(server, stream)
        return found[-1] if found and found[-1]["recorded_position"] >= position else None

    return wait_for(reached, f"position {position} of stream {stream}")


def interrupt_with_a_full_pipe(
    processes: Processes, command: list[object]
) -> tuple[Process, bytes]:
    """Presses Ctrl-C once the command has filled a pipe, which is read only after it has ended."""
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        with open(writing, "wb") as inlet:
            process = processes.start(command, stdout=inlet)
            wait_for(lambda: not is_ready(inlet, select.POLLOUT), "a full pipe")
        process.signal(signal.SIGINT)
        process.wait(status=None)
        return process, pipe.read()


class Terminal:
    """Runs a command with a terminal for the standard streams named."""

    def __init__(self, processes: Processes, command: list[object], *streams: str, **options):
        self.screen = ""
        self.keyboard, device = pty.openpty()
        self.process: Process = processes.start(
            command, **dict.fromkeys(streams, device), **options
        )
        self.device = device  # Held open, so that reading never fails.

    def read(self) -> str:
        while is_ready(self.keyboard, select.POLLIN):
            self.screen += os.read(self.keyboard, 65536).decode(errors="replace")
        return self.screen

    def await_text(self, text: str) -> None:
        wait_for(lambda: text in self.read(), f"{text!r} on the terminal")

    def type(self, line: str) -> None:
        os.write(self.keyboard, f"{line}\n".encode())

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.keyboard)
        os.close(self.device)


def recorded_total(server: Server, stream: int) -> int:
    return sum(entry["recorded_position"] for entry in recordings(server, stream))
