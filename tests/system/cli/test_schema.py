"""`replay --schema`, on messages packed by hand. tests/interop/sbe has those of real encoders."""

import itertools
import json
import struct

import pytest

from harness import longeron
from system.cli.sbe import group, header, schema_text
from system.cli.support import BINARY, IPC, Terminal, framed, record

COUNTS = "".join(
    f'<type name="{name}" primitiveType="uint8"/>' for name in ("numGroups", "numVarDataFields")
)


ORDER = schema_text(
    """<field name="id" type="uint64"/><field name="town" type="town"/>
    <group name="fills"><field name="size" type="int16"/></group><data name="note" type="text"/>""",
    '<type name="town" primitiveType="char" length="7" presence="constant">Malmö</type>',
)


def order(id=1, note=b"", **options):
    fills = group(2, 1) + struct.pack("<h", -5)
    return header(8, **options) + struct.pack("<Q", id) + fills + bytes([len(note)]) + note


def fields(id=1, note=""):
    return {"id": id, "town": "Malmö", "fills": [{"size": -5}], "note": note}


@pytest.fixture
def schema(scratch):
    (scratch / "orders.xml").write_text(ORDER)
    return scratch / "orders.xml"


@pytest.fixture
def decode(shared, stream, schema):
    """Records the messages, and replays them by the schema, or by another's text."""

    def run(*messages, text=None, status=0):
        if text:
            schema.write_text(text)
        recording = record(shared, stream, framed(messages), *BINARY)["id"]
        process = shared.run("replay", recording, "--schema", schema, status=status)
        return [json.loads(line) for line in process.output.splitlines()], process.stderr

    return run


def test_a_line_has_the_usual_keys_and_the_fields(shared, source, stream, schema, processes):
    record(shared, stream, framed([order(2**64 - 1, "é\0".encode())]), *BINARY)
    command = longeron("replay", "--stream", stream, *source, "--format", "json")

    usual = json.loads(processes.run(command).output)
    decoded = json.loads(processes.run([*command, "--schema", schema]).output)

    del usual["base64"]
    named = {"template_id": 1, "version": 1, "message": "Order"}
    assert decoded == {**usual, **named, "fields": fields(2**64 - 1, "é\0")}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"short", "it has 5 bytes, and the header takes 8"),
        (order(schema=8), "its schema id is 8, not 7"),
        (order(template=9), "no message has its template id, 9"),
        (order()[:12], "the block of Order takes 8 bytes, and 4 are left"),
        (header(4) + order()[12:], "a block of 4 bytes is too short for id"),
        (order()[:18], "the header of fills takes 5 bytes"),
        (order()[:16] + group(2, 9) + bytes(3), "fills has 9 entries of 2 bytes, and 3 are left"),
        (order()[:16] + group(1, 1) + bytes(2), "a block of 1 bytes is too short for size"),
        (order(note=b"abc")[:-1], "the data of note takes 3 bytes, and 2 are left"),
        (order(note=b"\xff"), "note is not valid ASCII or UTF-8"),
        (order() + order(), "a second message"),
        (order(version=0)[:16] + group(0, 2**32 - 1) + b"\0", "4294967295 of fills would decode"),
    ],
    ids=itertools.count(),
)
def test_a_message_that_does_not_fit_is_named_after_those_before_it(decode, message, cause):
    (line,), error = decode(order(), message, order(), status=1)

    end = line["position"] + 32 + -(-len(message) // 32) * 32
    assert line["fields"] == fields()
    assert f"ends at position {end} of recording {line['recording_id']} " in error
    assert cause in error


def test_padding_after_a_message_is_no_fault(decode):
    lines, _ = decode(order() + bytes(40), order() + b"\xa5" * 40)

    assert [line["fields"] for line in lines] == [fields(), fields()]


def test_a_later_version_s_template_is_kept_and_told_of_once(decode):
    added = header(1, template=9, version=2) + b"x"

    lines, error = decode(added, order(), added)

    assert [line["message"] for line in lines] == [None, "Order", None]
    assert lines[0]["base64"] == "AQAJAAcAAgB4"
    assert error.count("lacks template 9 of version 2") == 1


def test_an_older_sender_s_shorter_block_needs_no_since_version(decode):
    text = schema_text('<field name="a" type="int8"/><field name="b" type="int8"/>')

    lines, _ = decode(header(1, version=0) + b"\1", header(2) + b"\1\2", text=text)

    assert [line["fields"] for line in lines] == [{"a": 1, "b": None}, {"a": 1, "b": 2}]


def test_additions_before_known_parts_are_skipped_where_headers_count_them(decode):
    body = '<group name="g"><data name="a" type="text"/></group><data name="b" type="text"/>'
    added = group(1, 2) + b"\0\1" + b"?\1?" * 2
    entries = group(0, 2) + b"\1\2" + b"".join(added + b"\1" + a + b"\2??" for a in (b"x", b"y"))
    message = header(0, version=2) + b"\2\2" + entries + added + b"\1z" + b"\1?"

    (line,), _ = decode(message, text=schema_text(body, counts=COUNTS))

    assert line["fields"] == {"g": [{"a": "x"}, {"a": "y"}], "b": "z"}


def test_fixed_text_ends_at_its_first_nul_in_any_encoding(decode):
    types = """<type name="wide" primitiveType="char" length="7" characterEncoding="UTF-16LE"/>
        <type name="plain" primitiveType="char" length="4" presence="optional"/>
        <type name="raw" primitiveType="char" length="2" semanticType="data"/>"""
    body = "".join(f'<field name="{name}" type="{name}"/>' for name in ("wide", "plain", "raw"))
    blocks = [b"a\0\xe9\0\0\0\xff" + b"ab\0\xff" + b"\0\xff", bytes(7) + b"\0abc" + bytes(2)]

    lines, _ = decode(*(header(13) + block for block in blocks), text=schema_text(body, types))

    assert [list(line["fields"].values()) for line in lines] == [
        ["aé", "ab", "AP8="],
        ["", None, "AAA="],
    ]


def test_text_cannot_steer_a_terminal(shared, stream, schema, processes):
    record(shared, stream, framed([order(note="\x1b[2J\x9b2J".encode())]), *BINARY)
    command = shared.command("replay", "--stream", stream, "--schema", schema)

    with Terminal(processes, command, "stdout") as terminal:
        terminal.await_text(r'"note":"\u001B[2J\u009B2J"')


def test_a_stream_is_decoded_as_it_grows_until_a_message_does_not_fit(shared, stream, schema):
    record(shared, stream, framed([order(1)]), *BINARY)
    follower = shared.spawn("replay", "--stream", stream, "--follow", "--schema", schema)
    follower.wait_for_output('"id":1,')

    shared.run("pub", IPC, stream, "--record", *BINARY, input=framed([order(2), b"?"]))

    follower.wait(status=1)
    assert '"id":2,' in follower.stdout


def declaring(encoding):
    return ORDER.replace('encoding="UTF-8"?', f'encoding="{encoding}"?').encode(encoding)


SAVED = {
    "mark": ORDER.encode("utf-8-sig"),
    "crlf": ORDER.replace("\n", "\r\n").encode(),
    "utf-16": declaring("UTF-16"),
    "utf-16-still-saying-utf-8": ORDER.encode("utf-16"),
    "utf-16-big": ("\ufeff" + ORDER).encode("utf-16-be"),
    "latin-1": declaring("ISO-8859-1"),
    "windows": declaring("windows-1252"),
    "indented": ORDER.replace("Malmö", "\n\t  Malmö\n  ").encode(),
    "no-namespace": ORDER.replace("xmlns:sbe", "x").encode(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_schema_gives_the_same_however_it_was_saved(decode, schema, saved):
    schema.write_bytes(SAVED[saved])

    assert decode(order())[0][0]["fields"] == fields()


def test_an_include_is_found_beside_the_file_that_names_it(decode, scratch):
    (scratch / "more").mkdir()
    (scratch / "more/a.xml").write_text('<types><xi:include href="b.xml"/></types>')
    (scratch / "more/b.xml").write_text('<type name="t" primitiveType="uint8"/>')
    text = schema_text('<field name="a" type="t"/>', '<xi:include href="more/a.xml"/>')

    assert decode(header(1) + b"\5", text=text)[0][0]["fields"] == {"a": 5}


def of_type(types):
    return schema_text('<field name="a" type="t"/>', types)


DOUBLING = "".join(
    f'<composite name="t{n or ""}"><ref name="a" type="t{n + 1}"/><ref name="b" type="t{n + 1}"/>'
    "</composite>"
    for n in range(28)
)
LAUGHS = "".join(f'<!ENTITY e{n} "{f"&e{n + 1};" * 10}">' for n in range(12)) + '<!ENTITY e12 "a">'
BAD_SCHEMAS = [
    ("", 1, "no element found"),
    ("<html/>", 1, "is not <messageSchema>"),
    ('<messageSchema byteOrder="big"/>', 1, "use littleEndian or bigEndian"),
    (schema_text("<field>"), 13, "mismatched tag"),
    (of_type(""), 12, '<field a> needs the type "t"'),
    (of_type('<type name="t" primitiveType="int"/>'), 10, "needs a primitiveType"),
    (of_type('<type name="t" primitiveType="int8" nullValue="128"/>'), 10, "is no int8"),
    (of_type('<type name="t" primitiveType="char" characterEncoding="x"/>'), 10, "iconv -l"),
    (of_type('<type name="t" primitiveType="int8" presence="constant"/>'), 12, "needs one value"),
    (of_type('<type name="t" primitiveType="int8"/>' * 2), 10, "has the name of another"),
    (of_type('<set name="t" encodingType="uint8"><choice name="a">8</choice></set>'), 10, "a bit"),
    (of_type('<composite name="t"><ref name="a" type="t"/></composite>'), 10, "refer to itself"),
    (of_type(DOUBLING + '<type name="t28" primitiveType="int8"/>'), 10, "past 250000 fields"),
    (of_type('<xi:include href="absent.xml"/>'), 10, "absent.xml: No such file"),
    (of_type('<xi:include href="http://localhost/a.xml"/>'), 10, "must name a local file"),
    ('<types><xi:include href="orders.xml"/></types>', 1, "include no file in itself"),
    ('<!DOCTYPE a [<!ENTITY e SYSTEM "orders.xml">]><a>&e;</a>', 1, "external entities"),
    ('<!DOCTYPE a SYSTEM "orders.xml"><a>&e;</a>', 1, "external entities"),
    (f"<!DOCTYPE a [{LAUGHS}]><a>&e0;</a>", 1, "amplification"),
    (schema_text('<feild name="a" type="int8"/>'), 12, "<feild a> does not belong"),
    (schema_text('<field name="a" type="text"/>'), 12, "make it a <data>"),
    (schema_text('<data name="a" type="text"/><field name="b" type="int8"/>'), 12, "then each"),
    (
        schema_text('<field name="a" type="int16"/><field name="b" type="int8" offset="1"/>'),
        12,
        "give 2 or more",
    ),
    (schema_text('<field name="a" type="int8" presence="constant" valueRef="x.y"/>'), 12, "enum"),
    (schema_text('<group name="g" dimensionType="text"/>'), 8, "named blockLength"),
    (schema_text('<group name="g">' * 40 + "</group>" * 40), 12, "over 32 levels"),
    (schema_text('</sbe:message><sbe:message name="B" id="1">'), 12, "has the id of Order"),
]


@pytest.mark.parametrize(("text", "line", "cause"), BAD_SCHEMAS, ids=itertools.count())
def test_a_bad_schema_is_refused_with_its_line(processes, schema, text, line, cause):
    schema.write_text(text)

    error = processes.run(longeron("replay", 0, "--schema", schema), status=1).stderr

    assert cause in error.partition(f"{schema}, line {line}: ")[2]


@pytest.mark.parametrize("flags", [["--format", "raw"], ["--to", IPC, 1]])
def test_a_schema_goes_only_with_json(processes, schema, flags):
    error = processes.run(longeron("replay", 0, "--schema", schema, *flags), status=2).stderr

    assert "--schema" in error
