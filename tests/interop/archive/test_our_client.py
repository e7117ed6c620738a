"""Our archive client makes every request, and meets its errors, on the stock archive.

The checks are the programs of tests/system/archive_client, which otherwise start Longeron.
"""

import pytest

from harness import stock
from harness.server import BUILD_DIR, REPOSITORY

SOURCES = sorted((REPOSITORY / "tests" / "system" / "archive_client").glob("*_test.c"))


@pytest.mark.parametrize("group", [source.name.removesuffix("_test.c") for source in SOURCES])
def test_our_client_on_the_stock_archive(processes, group):
    properties = stock.FRUGAL_DRIVER | stock.FRUGAL_ARCHIVE
    server = stock.java(stock.ARCHIVING_MEDIA_DRIVER, properties=properties)
    program = BUILD_DIR / "tests" / f"system_archive_client_{group}"
    checks = processes.start([program], env={"LONGERON_TEST_STOCK": "\n".join(server)})
    checks.wait(timeout=240, status=0)
