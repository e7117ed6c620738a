"""Servers for the archive tests, all with the settings that the Java scenarios assume."""

import pytest

from interop.archive.servers import AGAINST_STOCK, SETTINGS, StockServer


@pytest.fixture
def serve_stock(processes, shm):
    def start(settings=None, **options):
        return StockServer(processes, shm, settings=SETTINGS | (settings or {}), **options).start()

    return start


@pytest.fixture
def serve_ours(serve, serve_stock):
    def start(*arguments, settings=None, **options):
        return serve(*arguments, settings=SETTINGS | (settings or {}), **options)

    return serve_stock if AGAINST_STOCK else start
