"""Longeron with no settings at all, as an ordinary user, in a container's 64 MB of /dev/shm.

The container has a loopback and a /dev/shm of its own, so the default port and directory are free.
"""

import os
import re
import shutil

import pytest

from harness import LONGERON
from manual.pages import examples

SET_UP = "ip link set lo up && mount -t tmpfs -o size=64m shm /dev/shm && echo ready && exec cat"
NO_PRIVILEGES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
NOBODY = ["--reuid=65534", "--regid=65534", "--clear-groups"]


class Container:
    def __init__(self, processes, home):
        is_root = os.geteuid() == 0
        unshare = ["unshare", *([] if is_root else ["--map-root-user"]), "--net", "--mount"]
        if processes.run([*unshare, "true"], status=None).returncode != 0:
            pytest.skip("network and mount namespaces cannot be made here")
        path = f"{home}:/usr/sbin:/usr/bin:/sbin:/bin"
        holder = processes.start([*unshare, "sh", "-c", SET_UP], env={"PATH": path})
        holder.wait_for_output("ready")

        shutil.copy(LONGERON, home)  # The build may be where an ordinary user cannot look.
        home.chmod(0o777)
        user = [] if is_root else ["--user", "--preserve-credentials"]
        enter = ["nsenter", f"--target={holder.pid}", *user, "--net", "--mount"]
        clean = ["env", "-i", f"--chdir={home}", f"PATH={path}", f"TMPDIR={home}"]
        self.prefix = [*enter, *NO_PRIVILEGES, *(NOBODY if is_root else []), *clean]
        self.processes = processes

    def start(self, line):
        return self.processes.start([*self.prefix, "bash", "-o", "pipefail", "-c", line])

    def run(self, line):
        process = self.start(line)
        process.wait()
        return process.stdout

    def serve(self):
        server = self.start("exec longeron serve")
        server.wait_for_output("is ready")
        return server


@pytest.fixture
def container(processes, scratch):
    return Container(processes, scratch)


def is_walkthrough(code):
    """It makes a recording of its own, so it needs nothing but a new server."""
    has_two_hosts = code.startswith("# On ")  # test_failover_page.py runs those.
    return not has_two_hosts and re.search(r"\| longeron pub .*--record", code)


@examples("sh", is_walkthrough)
def test_walkthrough_in_the_manual_works(container, code):
    server = container.serve()

    for line in code.removeprefix("longeron serve &\n").splitlines():
        output = container.run(line)
        assert output or "longeron replay" not in line

    server.stop(status=0)


def test_a_udp_stream_is_received_recorded_and_replayed(container):
    server, channel = container.serve(), "aeron:udp?endpoint=localhost:20121"
    lines = "".join(f"{number}\n" for number in range(1, 200_001))
    reader = container.start(f"exec longeron sub '{channel}' 1 --count 200000")
    container.run(f"longeron record '{channel}' 1")

    container.run(f"seq 200000 | longeron pub '{channel}' 1")

    reader.wait()
    assert reader.stdout == lines
    assert container.run("longeron replay 0 --follow") == lines
    server.stop(status=0)


def test_the_demo_runs(container):
    assert "ticks match" in container.run("longeron demo --count 50000")
