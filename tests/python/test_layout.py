"""The package stands on the public C API alone, and shows what its stub declares."""

import ast
import inspect
import re
import subprocess
from pathlib import Path

import longeron
from harness import BUILD_DIR, REPOSITORY

NATIVE = REPOSITORY / "python" / "native"


def symbols(*arguments):
    command = ["nm", "--portability", *arguments]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {line.split()[0] for line in listed.splitlines()}


def test_the_extension_includes_and_calls_only_the_public_api():
    headers = "".join(path.read_text() for path in REPOSITORY.glob("include/longeron/*.h"))
    public = set(re.findall(r"^LGN_API [^(;]*?(\w+)\(", headers, re.MULTILINE))
    objects = BUILD_DIR / "python/CMakeFiles/python_package.dir/native"
    used = symbols("--undefined-only", *(objects / f"{c.name}.o" for c in NATIVE.glob("*.c")))
    text = "".join(path.read_text() for path in NATIVE.iterdir())

    of_the_library = {name for name in used if re.match("lgn_(?!py_)", name)}

    assert "lgn_reader_next" in of_the_library
    assert of_the_library <= public
    assert set(re.findall(r'#include "(.*)"', text)) <= {path.name for path in NATIVE.iterdir()}


def test_the_extension_exports_nothing_of_the_library():
    exported = symbols("--dynamic", "--defined-only", longeron._native.__file__)

    assert exported == {"PyInit__native"}


def test_the_stub_declares_each_function():
    stub = ast.parse(Path(REPOSITORY, "python/longeron/_native.pyi").read_text())
    declared = {node.name for node in stub.body if isinstance(node, ast.FunctionDef)}

    assert declared == set(dict(inspect.getmembers(longeron._native, inspect.isbuiltin)))


def test_everything_public_has_a_docstring_and_is_in_the_manual():
    manual = (REPOSITORY / "docs/python.md").read_text()
    things = {name: getattr(longeron, name) for name in longeron.__all__}
    methods = {
        f"{name}.{member}": value
        for name, thing in things.items()
        for member, value in vars(thing).items()
        if inspect.isfunction(value) and not member.startswith("_")
    }

    assert [name for name, thing in (things | methods).items() if not thing.__doc__] == []
    assert [name for name in things | methods if name.split(".")[-1] not in manual] == []
