"""The README and the manual, taken apart for testing."""

import re
import textwrap

import pytest

from harness import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def examples(language, wanted=lambda code: True):
    """Runs a test once for each `code` block in that language."""
    found = []
    for page in PAGES:
        text = page.read_text()
        for block in _BLOCK.finditer(text):
            code, line = textwrap.dedent(block[2]), text.count("\n", 0, block.start()) + 1
            if block[1] == language and wanted(code):
                found.append(pytest.param(code, id=f"{page.name}:{line}"))
    assert found, f"the manual has no such {language} example"
    return pytest.mark.parametrize("code", found)


def prose(page):
    return _BLOCK.sub("", page.read_text())
