"""An etcd that a file's tests share, and servers that it elects."""

import uuid

import pytest

from harness import Server
from harness.etcd import Etcd
from interop.failover.member import Member, await_whole


@pytest.fixture(scope="module")
def etcd(module_processes, module_shm):
    return Etcd(module_processes, module_shm).start()


@pytest.fixture
def path():
    """Keeps this test's keys apart."""
    return f"/{uuid.uuid4()}"


@pytest.fixture
def member(processes, shm):
    """Makes a server, which is yet to start: member("a", url, "--etcd-ca", file)."""
    made = []

    def make(name, url, *arguments, lease="2s", **options):
        settings = {"longeron.etcd": url, "longeron.etcd.lease": lease}
        made.append(Member(name, Server(processes, shm, *arguments, settings=settings, **options)))
        return made[-1]

    yield make
    for each in made:
        each.stop()


@pytest.fixture
def pair(member, etcd, path):
    """Starts a primary and its standby, from two empty directories."""

    def start(url=etcd.url + path, *arguments, **options):
        return await_whole(*(member(name, url, *arguments, **options).start() for name in "ab"))

    return start
