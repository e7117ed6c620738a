"""One server of a pair, and its role as the library reports it."""

import enum
import signal
from dataclasses import dataclass

from harness import BUILD_DIR, Process, Server, wait_for

PEERS = BUILD_DIR / "tests"


class Flag(enum.IntFlag, boundary=enum.CONFORM):
    PAIRED = 1
    CONNECTED = 2
    COMPLETE = 4
    USES_ETCD = 8
    HAS_LEASE = 16
    CAN_FAIL_OVER = 32
    HANDED_OVER = 64


@dataclass(frozen=True)
class Role:
    time: int = 0
    is_primary: bool = False
    epoch: int = -1
    flags: int = 0
    problem: str = ""

    @staticmethod
    def parse(line):
        time, kind, epoch, flags, problem = line.split(" ", 4)
        return Role(int(time), kind == "1", int(epoch), Flag(int(flags)), problem)

    def has(self, flags):
        return self.flags & flags == flags

    def __str__(self):
        kind = "primary" if self.is_primary else "standby"
        return f"{kind} at epoch {self.epoch}, {Flag(self.flags).name} {self.problem}"


class Lines:
    """Reads a growing file, a whole line at a time."""

    def __init__(self, path):
        self.path, self.offset = path, 0

    def new(self):
        with self.path.open("rb") as file:
            file.seek(self.offset)
            whole, newline, _ = file.read().rpartition(b"\n")
        self.offset += len(whole) + len(newline)
        return whole.decode(errors="replace").splitlines()


class Member:
    def __init__(self, name: str, server: Server):
        self.name, self.server = name, server
        self.roles: list[Role] = []  # All that it has had, through restarts.
        self.runs: list[Process] = []
        self.is_up = self.is_paused = False

    def launch(self):
        if not self.is_up:
            server = self.server
            server.process = server.processes.start(server.serve_command(), env=server.env)
            self.runs.append(server.process)
            self._watcher = self.server.processes.start([PEERS / "role_peer", self.server.dir])
            self._lines, self._role = Lines(self._watcher.stdout_path), Role()
            self.is_up = True

    def start(self):
        self.launch()
        self.server.process.wait_for_output("is ready")
        return self

    def _end(self, how):
        if self.is_up:
            self.look()
            self._watcher.kill()
            how()
            self.is_up = self.is_paused = False

    def kill(self):
        self._end(self.server.kill)

    def stop(self):
        self.resume()
        if self.is_up:
            self.start()
        self._end(self.server.stop)

    def pause(self):
        if self.is_up:
            self.server.process.signal(signal.SIGSTOP)
            self.is_paused = True

    def resume(self):
        if self.is_paused:
            self.server.process.signal(signal.SIGCONT)
            self.is_paused = False

    def look(self):
        if self.is_up:
            assert self.server.process.running, f"{self.name} has ended:\n{self.server.process}"
            for line in self._lines.new():
                self._role = Role.parse(line)
                self.roles.append(self._role)

    @property
    def role(self):
        """The latest. A server that cannot answer has none."""
        self.look()
        return self._role if self.is_up and not self.is_paused else Role()

    @property
    def log(self):
        return "".join(run.stderr for run in self.runs)

    def has_said(self, *words):
        return any(each in self.server.process.stderr for each in words)

    def publish(self, text, promise="replicated", *arguments, **options):
        """Makes a recording of one message."""
        flags = ["--record", "--await", promise, *arguments]
        return self.server.run("pub", "aeron:ipc", 1, *flags, input=text, **options)

    def messages(self):
        return self.server.run("replay", "--stream", 1, "--in-turn").stdout.split()

    def await_problem(self, words):
        wait_for(lambda: words in self.role.problem, f'{self.name} to say "{words}"')

    def await_lease(self):
        wait_for(
            lambda: (role := self.role).is_primary and role.has(Flag.HAS_LEASE),
            f"{self.name} to be elected",
        )


def is_whole(primary, standby):
    """Whether the standby follows the primary, and could take over."""
    first, second = primary.role, standby.role
    both = Flag.CONNECTED | Flag.COMPLETE
    if first.has(Flag.USES_ETCD):
        both |= Flag.CAN_FAIL_OVER
    return (
        (first.is_primary, second.is_primary) == (True, False)
        and first.epoch == second.epoch
        and first.has(both)
        and second.has(both)
        and first.has(Flag.USES_ETCD) == first.has(Flag.HAS_LEASE)
    )


def await_whole(a, b):
    """Returns the primary and the standby."""
    return wait_for(
        lambda: next((pair for pair in ((a, b), (b, a)) if is_whole(*pair)), None), "a whole pair"
    )
