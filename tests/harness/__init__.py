"""What every Python test shares. The fixtures that hand these out are in tests/conftest.py."""

from harness.ports import free_port, udp_channel
from harness.process import Process, Processes
from harness.server import BUILD_DIR, LONGERON, REPOSITORY, Server, longeron
from harness.waiting import TIMEOUT, is_ready, wait_for

__all__ = [
    "BUILD_DIR",
    "LONGERON",
    "REPOSITORY",
    "TIMEOUT",
    "Process",
    "Processes",
    "Server",
    "free_port",
    "is_ready",
    "longeron",
    "udp_channel",
    "wait_for",
]
