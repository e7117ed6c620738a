"""The Python in docs/python.md, run from top to bottom."""

import re

import pyarrow.parquet
from matplotlib import image

from harness import REPOSITORY
from python.support import start_program


def test_the_page_goes_from_a_capture_to_a_plot_and_a_parquet_file(serve, processes, scratch):
    server = serve(archive_dir=scratch / "aeron-archive")
    page = (REPOSITORY / "docs/python.md").read_text()
    code = "".join(re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL))
    environment = {"AERON_DIR": server.dir, "MPLCONFIGDIR": scratch / "matplotlib"}

    program = start_program(processes, code + "print(frame.height)", env=environment, cwd=scratch)
    program.wait()

    assert re.fullmatch(r"20\d\d-.*\+00:00 -?\d+ b.*\n10000\n", program.stdout)
    ticks = pyarrow.parquet.read_table(scratch / "ticks.parquet")
    assert sorted(ticks["stream_id"].to_pylist()) == [1001] * 5000 + [1002] * 5000
    assert ticks["size"].to_pylist() == [3] * 10000
    red, _, blue, _ = image.imread(scratch / "prices.png").T
    assert (red - blue > 0.5).sum() > 1000 < (blue - red > 0.5).sum()  # Two lines.
