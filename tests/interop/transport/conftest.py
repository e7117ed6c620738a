"""Fixtures for the transport's scenarios. rig/links.py explains the pairings that they run on."""

from contextlib import ExitStack, closing

import pytest

pytest.register_assert_rewrite("interop.transport.rig")

from interop.transport.rig.links import Link, Rig  # noqa: E402
from interop.transport.rig.relay import Relay  # noqa: E402


@pytest.fixture(scope="session")
def rig(session_processes, session_shm):
    with closing(Rig(session_processes, session_shm)) as shared:
        yield shared


@pytest.fixture
def link(rig, sides):
    """New clients on the shared drivers."""
    with closing(Link(sides, rig.peer, rig.driver)) as opened:
        yield opened


@pytest.fixture
def own_rig(processes, shm):
    """Makes a rig for this test alone, with added settings, whose processes it may kill."""
    with ExitStack() as stack:
        yield lambda settings=None: stack.enter_context(closing(Rig(processes, shm, settings)))


@pytest.fixture
def own_link(rig, own_rig, sides):
    """Makes a link on drivers of its own, with added settings."""
    with ExitStack() as stack:
        yield lambda settings: stack.enter_context(
            closing(Link(sides, rig.peer, own_rig(settings).driver))
        )


@pytest.fixture
def relay():
    with closing(Relay()) as opened:
        yield opened
