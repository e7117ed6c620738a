"""These tests take the package from the build, and need the libraries in requirements.txt."""

import sys

import pytest

from harness import BUILD_DIR

sys.path.insert(0, str(BUILD_DIR / "python"))


@pytest.fixture(autouse=True)
def no_server_but_the_tests_own(monkeypatch, scratch):
    monkeypatch.setenv("AERON_DIR", str(scratch / "no-driver"))
    monkeypatch.delenv("LONGERON_LOGIN", raising=False)
