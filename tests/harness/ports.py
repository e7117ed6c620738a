"""UDP ports on loopback that no other test is given, in this process or another."""

import random
import socket

# Each port is marked by an abstract socket until the process exits, as in tests/support/test.c.
_random = random.SystemRandom()


def _reserve(port: int) -> bool:
    mark = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    try:
        mark.bind(f"\0longeron-test-port-{port}")
    except OSError:
        mark.close()
        return False
    mark.detach()  # Its descriptor stays open.
    return True


def _is_free(port: int) -> bool:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def free_port() -> int:
    while True:
        port = _random.randrange(10000, 30000)  # Below the range that the kernel picks from.
        if _reserve(port) and _is_free(port):
            return port


def udp_channel(*parameters: str) -> str:
    """A unicast channel on a free port, such as aeron:udp?endpoint=localhost:12345|ssc=true."""
    return "|".join([f"aeron:udp?endpoint=localhost:{free_port()}", *parameters])
