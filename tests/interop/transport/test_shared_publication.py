"""Stock's lock-free append and ours, racing in one log buffer."""

import pytest

from harness import stock, udp_channel
from interop.transport.rig.drivers import TERM_LENGTH

MESSAGES = 8000
PROCESSES = ("c", "c", "c", stock.BASELINE)
THREADS = 2


@pytest.mark.parametrize("driver_kind", ["longeron", "stock"])
@pytest.mark.parametrize("medium", ["ipc", "udp"])
def test_four_processes_of_two_threads_share_one_publication(rig, own_rig, driver_kind, medium):
    driver = rig.driver(driver_kind)
    channel = "aeron:ipc" if medium == "ipc" else udp_channel()
    peers = [own_rig().peer(kind) if kind == "c" else rig.peer(kind) for kind in PROCESSES]
    clients = [peer.connect(driver) for peer in peers]
    publications = [client.publish(channel, 1, exclusive=False) for client in clients]
    assert len({publication.status().session_id for publication in publications}) == 1
    readers = [clients[0].subscribe(channel, 1), clients[-1].subscribe(channel, 1)]
    for reader in readers:
        reader.image()

    readers[0].pause()  # Holds the writers back until all of them have started.
    writers = range(len(publications) * THREADS)
    for writer in writers:
        # Short messages make for many races; the odd writers' are sometimes fragmented.
        lengths = (32, 2000 if writer % 2 else 100)
        publications[writer // THREADS].send(MESSAGES, writer, lengths)
    readers[0].resume()

    for reader in readers:
        for writer in writers:
            reader.expect(MESSAGES, writer)
        assert reader.image().position > 500 * TERM_LENGTH
    for client in clients:
        client.close()
