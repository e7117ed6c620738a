"""Two servers and etcd on hosts of their own, their clients, and a journal of it all."""

import shutil
import time
from collections import Counter

from harness import Server, longeron, wait_for
from harness.etcd import Etcd
from harness.wall_clock import WallClock
from interop.failover.history import published
from interop.failover.member import PEERS, Lines, Member

LEASE = 1  # Seconds.
WAITING, HURRIED, FEED = 1, 2, 3  # Streams.
FEED_CHANNEL = "aeron:udp?endpoint=239.1.1.1:4000"
PORT = 8010

SETTINGS = {
    "longeron.sync.interval": "10ms",
    "aeron.image.liveness.timeout": "2s",
    "aeron.archive.low.storage.space.threshold": 0,
}


class Deployment:
    """The third host has etcd, and sends a feed that both servers are set to record. The fourth is
    for a spare server."""

    def __init__(self, network, processes, memory, uses_etcd):
        self.network, self.processes, self.memory = network, processes, memory
        self.began = time.monotonic()
        self.journal, self._logs, self._roles_noted = [], {}, Counter()
        self.hosts = {name: network.add_host() for name in ("a", "b", "etcd", "spare")}
        self.clocks, self.members = {}, {}
        self.etcd = None
        if uses_etcd:
            host = self.hosts["etcd"]
            self.etcd = Etcd(processes, memory, address=host.address, prefix=host.prefix).start()
        self.pair = [self._member(name) for name in "ab"]
        self.spare = self._member("spare")
        self.publishers, self.readers = {}, {}

    def _member(self, name):
        host = self.hosts[name]
        (self.processes.directory / name).mkdir()
        self.clocks[name] = WallClock(self.processes.directory / name)
        channel = f"aeron:udp?endpoint={host.address}:{PORT}"
        settings = SETTINGS | {"aeron.archive.control.channel": channel}
        if self.etcd:
            settings |= {"longeron.etcd": self.etcd.url, "longeron.etcd.lease": f"{LEASE}s"}
        server = Server(
            self.processes,
            self.memory,
            f"--record={FEED_CHANNEL} {FEED} remote",
            settings=settings,
            env=self.clocks[name].env,
            archive_dir=self.processes.directory / name / "archive",
            prefix=host.prefix,
        )
        server.control_endpoint = f"{host.address}:{PORT}"
        self.members[name] = Member(name, server)
        return self.members[name]

    def other(self, member):
        return self.pair[member is self.pair[0]]

    @staticmethod
    def wipe(member):
        member.kill()
        for directory in member.server.archive_dir, member.server.dir:
            shutil.rmtree(directory, ignore_errors=True)

    # ---- Clients ----

    def _publish(self, name, server, stream, how):
        self.publishers[name] = self.processes.start(
            [PEERS / "numbered_peer", server.dir, name, stream, how]
        )

    def start_clients(self):
        sender = Server(
            self.processes, self.memory, "--only=driver", prefix=self.hosts["etcd"].prefix
        )
        self._publish("feed", sender.start(), FEED, FEED_CHANNEL)
        for member in self.pair:
            self._publish(f"{member.name}-waiting", member.server, WAITING, "wait")
            self._publish(f"{member.name}-hurried", member.server, HURRIED, "hurry")
            skips = "--skip-purged", "--skip-gaps"
            self._read(f"{member.name}-any", member.server, *skips)
            self._read(f"{member.name}-replicated", member.server, "--replicated", *skips)

    def _read(self, name, server, *flags):
        self.readers[name] = server.spawn(
            "sub", "aeron:ipc", WAITING, "--from-start", "--format=json", *flags
        )

    def stop_publishers(self):
        for publisher in self.publishers.values():
            publisher.stop(status=0)

    def messages(self):
        return [
            message
            for name, process in self.publishers.items()
            for message in published(process, name)
        ]

    def archived(self, member):
        """All that its files hold."""
        streams = f"--stream={WAITING},{HURRIED},{FEED}"
        flags = [streams, "--in-turn", "--skip-gaps", "--format=json"]
        return self.offline(member, "replay", *flags).stdout

    def offline(self, member, command, *flags, **options):
        directory = member.server.archive_dir
        return self.processes.run(longeron(command, "--archive-dir", directory, *flags), **options)

    # ---- The journal ----

    def note(self, who, text):
        self.journal.append(f"{time.monotonic() - self.began:8.2f} {who:>9}  {text}")

    def collect(self):
        """Takes in what has been logged since, and fails if a server or a client has died."""
        logs = [(m.name, run) for m in self.members.values() for run in m.runs[-2:]]
        for name, process in [*logs, *self.readers.items()]:
            for line in self._logs.setdefault(process, Lines(process.stderr_path)).new():
                if "login with the role" not in line:
                    self.note(name, line.split("Z ", 1)[-1].replace("archive: ", "", 1))
        for name, member in self.members.items():
            member.look()
            for role in member.roles[self._roles_noted[name] :]:
                self.note(name, f"= {role}")
            self._roles_noted[name] = len(member.roles)
        for name, reader in self.readers.items():
            assert reader.running, f"the reader {name} has ended: {reader.stderr[-1000:]}"

    def wait_for(self, condition, what):
        return wait_for(lambda: self.collect() or condition(), what)

    def go_on(self, seconds, until=lambda: False):
        """Lets things run as they are for that long, or until the condition holds."""
        end = time.monotonic() + seconds
        self.wait_for(lambda: until() or time.monotonic() >= end, "time to pass")
