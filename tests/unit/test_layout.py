"""The source tree's layers, and what the libraries show to programs."""

import re
import subprocess
from functools import cache
from graphlib import CycleError, TopologicalSorter
from os.path import dirname, getmtime

import pytest

from harness import BUILD_DIR, REPOSITORY

# What each folder includes directly. It may also include whatever those do.
LAYERS = {
    "base": [],
    "wire": ["base"],
    "sbe": ["base"],
    "shm": ["wire"],
    "client": ["shm"],
    "driver": ["shm"],
    "store": ["wire"],
    "archive_client": ["client"],
    "archive": ["archive_client", "store"],
    "reader": ["archive"],
    "monitor": ["shm", "store"],
    "server": ["driver", "archive", "monitor"],
    "cli": ["server", "reader", "sbe"],
}
# A layer's subfolders, lowest first. Each may use only those before it. The files beside them are
# either what they all share or what stands on top of them; the test for cycles keeps those apart.
SUBFOLDERS = {
    "driver": ["net", "flow", "core", "gossip", "channel", "send", "receive", "stream", "control"],
    "store": [
        "disk",
        "http",
        "objects",
        "format",
        "segments",
        "index",
        "clock",
        "io",
        "read",
        "write",
        "catalog",
        "gaps",
        "change",
        "check",
        "tier",
    ],
    "archive_client": ["session", "replay", "catch_up"],
    "archive": [
        "runtime",
        "auth",
        "control",
        "catalog",
        "gaps",
        "rescue",
        "replay",
        "recording",
        "standing",
        "replication",
        "election",
        "copy",
        "backup",
        "standby",
        "tier",
        "retention",
        "requests",
    ],
    "reader": ["merge"],
    "monitor": ["diagnosis", "http"],
    "server": ["settings"],
    "cli": ["io", "client", "bench", "commands"],
}
SOURCE = REPOSITORY / "src"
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


def module_of(path):
    return str(path.relative_to(SOURCE).with_suffix(""))


@cache
def uses():
    """What each module includes or calls: a shared header or a declaration hides nothing."""
    graph = {module_of(path): set() for path in SOURCE.rglob("*.[ch]")}
    for path in SOURCE.rglob("*.[ch]"):
        graph[module_of(path)] |= {name.removesuffix(".h") for name in includes(path)} & set(graph)

    # A source that has moved to another library leaves its old object behind.
    modules = {
        str(max(BUILD_DIR.glob(f"CMakeFiles/*.dir/src/{module}.c.o"), key=getmtime)): module
        for module in map(module_of, SOURCE.rglob("*.c"))
    }
    owners, needs = {}, []
    symbols = output_of("nm", "--extern-only", "--portability", "--print-file-name", *modules)
    for line in symbols.splitlines():
        compiled, rest = line.rsplit(": ", 1)
        symbol, kind = rest.split()[:2]
        if kind == "U":
            needs.append((modules[compiled], symbol))
        else:
            owners[symbol] = modules[compiled]
    for module, symbol in needs:
        graph[module].add(owners.get(symbol, module))
    return {module: used - {module} for module, used in graph.items()}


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


@pytest.mark.parametrize("layer", LAYERS)
def test_a_subfolder_uses_only_those_before_it(layer):
    order = SUBFOLDERS.get(layer, [])
    assert {path.name for path in (SOURCE / layer).iterdir() if path.is_dir()} == set(order)
    rank = {f"{layer}/{name}": index for index, name in enumerate(order)}
    offences = [
        f"{module} uses {used}"
        for module, all_used in uses().items()
        for used in all_used
        if rank.get(dirname(used), -1) > rank.get(dirname(module), len(order))
    ]
    assert offences == []


@pytest.mark.parametrize("layer", LAYERS)
def test_no_modules_use_each_other(layer):
    graph = {module: used for module, used in uses().items() if module.startswith(f"{layer}/")}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as cycle:
        pytest.fail(" uses ".join(reversed(cycle.args[1])))


def test_only_one_folder_names_or_opens_segment_files():
    offences = []
    for path in SOURCE.rglob("*.[ch]"):
        if path.parent == SOURCE / "store" / "segments":
            continue
        code = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
        secrets = r"\.rec\b|store/segments/name\.h|plain_file"
        opening = r"\b(?:lgn_(?:file|path|disk(?!_fail))_\w+|open|stat)\([^;]*lgn_segment_label"
        for found in re.findall(f"{secrets}|{opening}", code):
            offences.append(f"{module_of(path)}: {found}")
    assert offences == []


@pytest.mark.parametrize("header", PUBLIC_HEADERS, ids=lambda path: path.name)
@pytest.mark.parametrize("language", [["cc", "-xc", "-std=c11"], ["c++", "-xc++", "-std=c++11"]])
def test_a_public_header_stands_alone(header, language):
    flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    output_of(*language, *flags, "-I", REPOSITORY / "include", header)


@pytest.mark.parametrize(
    ("library", "headers"),
    [
        ("longeron", ["longeron", "archive"]),
        ("longeron-reader", ["longeron", "archive", "reader", "schema"]),
        ("longeron-server", ["longeron", "archive", "reader", "schema", "server"]),
    ],
)
def test_a_library_exports_exactly_what_its_headers_declare(library, headers):
    text = "".join(path.read_text() for path in PUBLIC_HEADERS if path.stem in headers)
    declared = set(re.findall(r"^LGN_API [^(;]*?(\w+)\(", text, re.MULTILINE))
    symbols = output_of("nm", "--dynamic", "--defined-only", BUILD_DIR / f"lib{library}.so")
    assert {line.split()[-1] for line in symbols.splitlines()} == declared


@pytest.mark.parametrize(
    ("library", "others"),
    [
        ("longeron", set()),
        ("longeron-reader", {"libisal", "libzstd", "libexpat", "libjansson", "libsodium", "libm"}),
    ],
)
def test_a_library_needs_little_but_libc(library, others):
    dynamic = output_of("readelf", "--dynamic", BUILD_DIR / f"lib{library}.so")
    needed = set(re.findall(r"\(NEEDED\).*\[([^.]+)", dynamic))
    assert {name for name in needed if not name.startswith("ld-")} <= {
        "libc",
        "libpthread",
    } | others
