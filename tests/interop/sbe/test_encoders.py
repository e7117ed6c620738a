"""What sbe-tool's own encoders write is decoded to the values that they were given."""

import base64
import json
import math
import os
import shutil
import xml.etree.ElementTree as xml
from pathlib import Path
from typing import NamedTuple

import polars
import pyarrow
import pytest

import longeron
from harness import stock
from interop.sbe.samples import Samples, Single, seen, single, written

HERE = Path(__file__).parent


class Dialect(NamedTuple):
    version: int
    order: str = "littleEndian"
    header: str = "messageHeader"

    @property
    def package(self):
        return f"{self.order.lower()}{self.version}"


VERSIONS = [Dialect(version) for version in range(3)]
BIG = Dialect(2, "bigEndian", "wideHeader")
DIALECTS = [*VERSIONS, BIG]
each_pair = pytest.mark.parametrize(
    ("writer", "reader"),
    [*((writer, reader) for writer in VERSIONS for reader in VERSIONS), (BIG, BIG)],
    ids=lambda dialect: dialect.package,
)


def write_schema(dialect, directory):
    tree = xml.parse(HERE / "harbour.xml")
    root = tree.getroot()
    root.attrib.update(
        version=str(dialect.version),
        byteOrder=dialect.order,
        headerType=dialect.header,
        package=dialect.package,
    )
    later = [e for e in root.iter() if int(e.get("sinceVersion", 0)) > dialect.version]
    later_types = {element.get("name") for element in later if element.tag == "type"}
    for parent in list(root.iter()):
        parent[:] = [e for e in parent if e not in later and e.get("type") not in later_types]
    tree.write(directory / f"{dialect.package}.xml")


@pytest.fixture(scope="module")
def schemas(module_scratch):
    shutil.copy(HERE / "common.xml", module_scratch)
    for dialect in DIALECTS:
        write_schema(dialect, module_scratch)
    return {dialect: module_scratch / f"{dialect.package}.xml" for dialect in DIALECTS}


@pytest.fixture(scope="module")
def server(module_serve):
    return module_serve()


@pytest.fixture(scope="module")
def recorded(schemas, server, module_processes, module_scratch):
    """Has each dialect's encoders write a stream. Gives its id, and its messages' values."""
    jars = [
        stock.maven_jar("uk.co.real-logic", "sbe-tool", "1.38.1"),
        stock.maven_jar("org.agrona", "agrona", "2.4.1"),
    ]
    classes = module_scratch / "classes"
    path = ["-cp", os.pathsep.join(map(str, [*jars, classes]))]
    java = ["java", *stock.OPENS, *stock.FRUGAL_JVM, *path]
    settings = stock.define({"sbe.xinclude.aware": True, "sbe.output.dir": module_scratch})
    tool = [*java, *settings, "uk.co.real_logic.sbe.SbeTool", *schemas.values()]
    module_processes.run(tool, timeout=120)
    sources = [HERE / "Writer.java", *module_scratch.glob("*/*.java")]
    frugal = [f"-J{option}" for option in stock.FRUGAL_JVM]
    module_processes.run(["javac", *frugal, *path, "-d", classes, *sources], timeout=120)

    streams = {}
    for stream, dialect in enumerate(DIALECTS, 1):
        messages = Samples(seed=stream).messages(dialect.version, rounds=300)
        header = f"{dialect.package}.{dialect.header[0].upper()}{dialect.header[1:]}Encoder"
        lines = "".join(
            f"{dialect.package}.{name}Encoder {header} {written(values, dialect.version)}\n"
            for name, values in messages
        )
        output = module_scratch / f"{dialect.package}.bin"
        module_processes.run([*java, "Writer", output], input=lines)
        flags = ["--record", "--format", "binary"]
        server.run("pub", "aeron:ipc", stream, *flags, input=output.read_bytes())
        streams[dialect] = stream, messages
    return streams


def assert_same(actual, expected, is_json):
    """By repr, which tells 1 from 1.0 and 0.0 from -0.0, and NaN from nothing but itself."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, is_json)
    elif is_json and isinstance(expected, bytes):
        assert base64.b64decode(actual) == expected
    elif is_json and isinstance(expected, float) and not math.isfinite(expected):
        assert actual == json.dumps(expected)
    else:
        assert repr(single(actual) if isinstance(expected, Single) else actual) == repr(expected)


@each_pair
def test_the_command_prints_what_was_written(server, schemas, recorded, writer, reader):
    stream, messages = recorded[writer]

    output = server.run("replay", "--stream", stream, "--schema", schemas[reader]).output

    for line, (name, values) in zip(output.splitlines(), messages, strict=True):
        printed = json.loads(line, parse_constant=pytest.fail)
        assert printed["version"] == writer.version
        if name == "Notice" and reader.version < 2:
            assert (printed["message"], printed["template_id"]) == (None, 6)
            assert base64.b64decode(printed["base64"])[-1] == values["level"]
        else:
            assert printed["message"] == name
            assert_same(printed["fields"], seen(values, writer.version, reader.version), True)


@each_pair
@pytest.mark.filterwarnings("ignore::longeron.SchemaWarning")
def test_the_tables_hold_what_was_written(server, schemas, recorded, writer, reader):
    stream, messages = recorded[writer]

    tables = longeron.open(server.archive_dir).read(stream, schema=schemas[reader])

    count = len(pyarrow.table(tables.unknown))
    for name, table in tables.items():
        expected = [
            seen(each, writer.version, reader.version) for of, each in messages if of == name
        ]
        fields = table.columns[6:]
        rows = pyarrow.table(table)
        rows.validate(full=True)
        assert_same(rows.select(fields).to_pylist(), expected, False)
        if fields:
            assert_same(polars.DataFrame(table).select(fields).to_dicts(), expected, False)
        count += len(rows)
    assert count == len(messages)
