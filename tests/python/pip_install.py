"""Installs the last commit as a user would. It compiles for a minute, so `make test` omits it."""

import sys

import pytest

from harness import REPOSITORY
from system.cli.support import record

BUILD_SECONDS = 900
READER = """
import importlib.util, pathlib, sys
import longeron, polars
assert not any(map(importlib.util.find_spec, ["pyarrow", "numpy"]))
assert pathlib.Path(longeron.__file__).with_name("py.typed").exists()
for source in sys.argv[1:]:
    print(*polars.DataFrame(longeron.open(source).read(7))["payload"].cast(str))
"""


@pytest.fixture
def pip(processes, scratch):
    processes.run([sys.executable, "-m", "venv", scratch / "venv"])

    def install(*what, **options):
        command = [scratch / "venv/bin/pip", "install", "--no-compile", *what]
        return processes.run(command, timeout=BUILD_SECONDS, **options)

    return install


def test_it_installs_from_a_git_url_and_reads_with_no_pyarrow(pip, server, processes, scratch):
    record(server, 7, "hello\nworld\n")
    requirements = REPOSITORY / "tests/python/requirements.txt"

    pip(f"git+{REPOSITORY.as_uri()}", "polars", "--constraint", requirements)

    command = [scratch / "venv/bin/python", "-I", "-c", READER]
    reader = processes.run([*command, server.archive_dir, server.control_endpoint])
    assert reader.stdout == "hello world\n" * 2
    (extension,) = scratch.glob("venv/lib/*/site-packages/longeron/_native.abi3.so")
    assert "longeron" not in processes.run(["readelf", "--dynamic", extension]).stdout


def test_a_missing_library_is_named_with_its_package(pip, scratch):
    (scratch / "no-libraries").mkdir()

    failure = pip(REPOSITORY, env={"PKG_CONFIG_LIBDIR": scratch / "no-libraries"}, status=1)

    assert "apt-get install libisal-dev libexpat1-dev" in " ".join(failure.stderr.split())
