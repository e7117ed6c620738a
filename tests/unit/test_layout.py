"""The source tree's layers, and what the libraries show to programs."""

import re
import subprocess
from graphlib import TopologicalSorter

import pytest

from harness import BUILD_DIR, REPOSITORY

# What each folder includes directly. It may also include whatever those do.
LAYERS = {
    "base": [],
    "wire": ["base"],
    "shm": ["wire"],
    "client": ["shm"],
    "driver": ["shm"],
    "store": ["wire"],
    "archive_client": ["client"],
    "archive": ["archive_client", "store"],
    "monitor": ["shm", "store"],
    "server": ["driver", "archive", "monitor"],
    "cli": ["server"],
}
PUBLIC_HEADERS = sorted((REPOSITORY / "include" / "longeron").glob("*.h"))


def reachable():
    layers = {}
    for layer in TopologicalSorter(LAYERS).static_order():
        layers[layer] = {layer}.union(*(layers[below] for below in LAYERS[layer]))
    return layers


def includes(path):
    return re.findall(r'^#\s*include\s+["<]([^">]+)', path.read_text(), re.MULTILINE)


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_every_folder_is_a_layer():
    assert {path.name for path in (REPOSITORY / "src").iterdir()} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_those_below_it(layer):
    forbidden = (set(LAYERS) | {".."}) - reachable()[layer]
    offences = [
        f"{path.relative_to(REPOSITORY)} includes {name}"
        for path in (REPOSITORY / "src" / layer).rglob("*.[ch]")
        for name in includes(path)
        if name.split("/")[0] in forbidden
    ]
    assert offences == []


@pytest.mark.parametrize("header", PUBLIC_HEADERS, ids=lambda path: path.name)
@pytest.mark.parametrize("language", [["cc", "-xc", "-std=c11"], ["c++", "-xc++", "-std=c++11"]])
def test_a_public_header_stands_alone(header, language):
    flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    output_of(*language, *flags, "-I", REPOSITORY / "include", header)


@pytest.mark.parametrize(
    ("library", "headers"),
    [("longeron", ["longeron", "archive"]), ("longeron-server", ["longeron", "archive", "server"])],
)
def test_a_library_exports_exactly_what_its_headers_declare(library, headers):
    text = "".join(path.read_text() for path in PUBLIC_HEADERS if path.stem in headers)
    declared = set(re.findall(r"^LGN_API [^(;]*?(\w+)\(", text, re.MULTILINE))
    symbols = output_of("nm", "--dynamic", "--defined-only", BUILD_DIR / f"lib{library}.so")
    assert {line.split()[-1] for line in symbols.splitlines()} == declared


def test_the_client_library_needs_only_libc():
    dynamic = output_of("readelf", "--dynamic", BUILD_DIR / "liblongeron.so")
    needed = set(re.findall(r"\(NEEDED\).*\[([^.]+)", dynamic))
    assert {name for name in needed if not name.startswith("ld-")} <= {"libc", "libpthread"}
