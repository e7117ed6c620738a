"""Each row of the manual's table of supported features names tests that exist."""

import re

from harness import REPOSITORY


def defined_tests():
    patterns = {"test_*.py": r"^def (test_\w+)", "*_test.c": r"^static void (\w+)\("}
    names = set()
    for glob, pattern in patterns.items():
        for file in (REPOSITORY / "tests").rglob(glob):
            names.add(str(file.relative_to(REPOSITORY)))
            names.update(re.findall(pattern, file.read_text(), re.MULTILINE))
    return names


def test_every_supported_feature_names_a_test():
    page = (REPOSITORY / "docs/compatibility.md").read_text()
    section = page.partition("## What is supported")[2].partition("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")][2:]
    named = [set(re.findall("`(.+?)`", row.split("|")[-2])) for row in rows]

    assert len(named) > 40
    assert all(named)
    assert set().union(*named) - defined_tests() == set()
