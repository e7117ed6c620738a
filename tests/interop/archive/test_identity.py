"""Stock keeps no runs, so a copy from or to it is checked by its data."""

import pytest

from system.cli.support import IPC, extend, numbered_lines


@pytest.mark.parametrize("stock_is", ["source", "destination"])
def test_a_copy_is_continued_only_while_it_agrees(serve_ours, serve_stock, stock_is):
    source, standby = serve_stock(), serve_ours()
    if stock_is == "destination":
        source, standby = standby, source
    replicate = ["replicate", 0, "--source", source.control_endpoint]
    source.run("pub", IPC, 1, "--record", input=numbered_lines(60))
    standby.run(*replicate)
    extend(source, 0, numbered_lines(40, first=60))
    standby.run(*replicate)

    source.run("truncate", 0, 50 * 64)
    extend(source, 0, numbered_lines(80, first=1000))
    assert f"from position {50 * 64} on" in standby.run(*replicate, status=1).stderr
    assert standby.run("replay", 0).stdout == numbered_lines(100)
