"""Hosts in network namespaces, on one switch that can lose, repeat, reorder and partition.

    with Network() as network:          # Skips the test where namespaces cannot be made.
        a, b = network.add_host(), network.add_host()
        network.impair(loss=0.1)
        serve("--only", "driver", prefix=a.prefix)

Nothing connects these hosts to the machine's own network. They share its files, so only drivers
need to run on them, not clients. Each namespace ends with its last process.
"""

import functools
import json
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.waiting import TIMEOUT

# Ranges reserved for documentation, which belong to nobody.
SUBNET = "192.0.2.0/24"
SUBNET6 = "[2001:db8::]/64"

_ADMINISTRATION_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_AS_ROOT = ("unshare", "--net")
_AS_USER = ("unshare", "--user", "--map-root-user", "--net")


@functools.cache
def _way_to_unshare() -> tuple[str, ...] | str:
    """The command that makes a namespace fit for tap devices, or why there is none."""
    reason = ""
    for command in _AS_ROOT, _AS_USER:
        try:
            _run([*command, "ip", "tuntap", "add", "probe", "mode", "tap"])
            return command
        except (OSError, RuntimeError) as error:
            reason = str(error)
    return reason


def _run(command: list[str], script: str = "") -> None:
    result = subprocess.run(
        command,
        input=script,
        env={"PATH": _ADMINISTRATION_PATH},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(command)}: {result.stderr.strip()}")


@dataclass(frozen=True)
class Host:
    """Has `lo` and `eth0`, which carries multicast. `prefix` runs a command on the host."""

    number: int
    prefix: list[str]

    @property
    def address(self) -> str:
        return f"192.0.2.{self.number}"

    @property
    def address6(self) -> str:
        """In brackets, as a channel writes it."""
        return f"[2001:db8::{self.number}]"

    def ip(self, *commands: str) -> None:
        """Configures the host: ip("link set eth0 mtu 1280")."""
        _run([*self.prefix, "ip", "-batch", "-"], "\n".join(commands) + "\n")

    def tc(self, command: str) -> None:
        """Configures its queues: tc("qdisc add dev eth0 root ...")."""
        _run([*self.prefix, "tc", *command.split()])


class Network:
    def __init__(self) -> None:
        unshare = _way_to_unshare()
        if isinstance(unshare, str):
            pytest.skip(f"network namespaces with tap devices cannot be made here: {unshare}")
        self._user = ["--user", "--preserve-credentials"] if unshare == _AS_USER else []
        self._holders: list[subprocess.Popen[str]] = []
        self._switch = self._hold(
            [*unshare, sys.executable, "-I", str(Path(__file__).with_name("switch.py"))]
        )
        self.hosts: list[Host] = []

    def _hold(self, command: list[str]) -> "subprocess.Popen[str]":
        """Starts a process that ends when its input does, and so never outlives this one."""
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._holders.append(holder)
        return holder

    @staticmethod
    def _ask(holder: "subprocess.Popen[str]", request: object) -> dict[str, int]:
        assert holder.stdin and holder.stdout
        print(json.dumps(request), file=holder.stdin, flush=True)
        answer = holder.stdout.readline()
        assert answer, f"{holder.args!r} has ended"
        return dict(json.loads(answer))

    def _inside(self, holder: "subprocess.Popen[str]") -> list[str]:
        return ["nsenter", f"--target={holder.pid}", *self._user, "--net"]

    def add_host(self) -> Host:
        number = len(self.hosts) + 1
        # A process that answers is inside its namespace, so only then is it safe to enter it.
        self._ask(self._switch, {"add": number})
        holder = self._hold([*self._inside(self._switch), "unshare", "--net", "cat"])
        self._ask(holder, {})
        move = ["ip", "link", "set", f"port{number}", "netns", str(holder.pid)]
        _run([*self._inside(self._switch), *move])

        host = Host(number, self._inside(holder))
        host.ip(
            f"link set port{number} name eth0 address 02:00:00:00:00:{number:02x} txqueuelen 4096",
            "link set lo up",
            "link set eth0 up",
            f"address add {host.address}/24 dev eth0",
            "route add 224.0.0.0/4 dev eth0",
        )
        if Path("/proc/net/if_inet6").exists():
            host.ip(
                f"address add {host.address6.strip('[]')}/64 dev eth0 nodad",
                f"address add fe80::{number}/64 dev eth0 nodad",
            )
        self.hosts.append(host)
        return host

    def impair(
        self, loss: float = 0, duplication: float = 0, reordering: float = 0, seed: int = 1
    ) -> None:
        """Sets the share of UDP datagrams that each fault strikes, on the way to each host."""
        faults = {"loss": loss, "duplication": duplication, "reordering": reordering}
        self._ask(self._switch, {"faults": faults, "seed": seed})

    def limit_size(self, host: Host, largest: int = 65536) -> None:
        """Drops the UDP frames from a host that are longer than that."""
        self._ask(self._switch, {"host": host.number, "largest": largest})

    def partition(self, *side: Host) -> None:
        """Cuts these hosts off from the rest."""
        self._ask(self._switch, {"isolate": [host.number for host in side]})

    def cut(self, *ways: tuple[Host, Host]) -> None:
        """Drops what the first host of each pair sends to the second, and no longer any other."""
        self._ask(self._switch, {"cuts": [(a.number, b.number) for a, b in ways]})

    def heal(self) -> None:
        self._ask(self._switch, {"isolate": [], "cuts": []})

    def counts(self) -> Counter[str]:
        """UDP datagrams so far: carried, and struck by loss, duplication, reordering, partition."""
        return Counter(self._ask(self._switch, {}))

    def __enter__(self) -> "Network":
        return self

    def __exit__(self, *_: object) -> None:
        for holder in self._holders:
            holder.communicate(timeout=TIMEOUT)
