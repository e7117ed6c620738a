"""Where settings come from, as `serve --print-config` shows it."""

import json
import os

import pytest

from harness import REPOSITORY, longeron

MANUAL = REPOSITORY / "docs/settings.md"
TABLES_BEGIN = (
    "<!-- Generated: LONGERON_UPDATE_DOCS=1 pytest tests/system/cli/test_settings.py -->\n"
)


@pytest.fixture
def configure(processes):
    def run(*words, env=None):
        result = processes.run(longeron("serve", "--print-config", "--json", *words), env=env)
        rows = json.loads(result.stdout)
        return {row["flag"]: (row["value"], row["source"]) for row in rows}, result.stderr

    return run


@pytest.fixture
def properties(scratch):
    def write(text, name="server.properties"):
        (scratch / name).write_text(text)
        return scratch / name

    return write


def test_a_flag_beats_the_environment_which_beats_a_file(configure, properties):
    file = properties("aeron.mtu.length=2k\naeron.ipc.mtu.length=2k\naeron.timer.interval=2ms\n")
    env = {"AERON_MTU_LENGTH": "4k", "AERON_IPC_MTU_LENGTH": "4k", "AERON_TIMER_INTERVAL": ""}
    for flag in ["--mtu", "8k"], ["--mtu=8K"], ["-Daeron.mtu.length=8192"]:
        config, warnings = configure(*flag, "--config", file, env=env)
        assert config["mtu"] == ("8k", "command line")
        assert config["ipc-mtu"] == ("4k", "environment")
        assert config["timer-interval"] == ("2ms", f"{file}:3")
        assert config["linger"] == ("5s", "default")
        assert warnings == ""


def test_the_later_file_wins_and_an_empty_value_restores_the_default(configure, properties):
    first = properties("aeron.mtu.length=2k\naeron.ipc.mtu.length=2k", "first.properties")
    second = properties("aeron.mtu.length=4k\naeron.ipc.mtu.length=", "second.properties")
    config, _ = configure(first, second)
    assert config["mtu"][0] == "4k"
    assert config["ipc-mtu"] == ("1408", "default")


@pytest.mark.parametrize("text", ["--mtu=2k\n--MTU=4k", "--MTU=4k\n--mtu=2k\n--MTU=4k"])
def test_an_unknown_name_never_replaces_a_setting(configure, properties, text):
    config, warnings = configure(properties(text))
    assert config["mtu"][0] == "2k"
    assert warnings.count("is not a setting") == 1


def test_a_flag_can_replace_a_bad_value_in_a_file(configure, properties):
    assert configure(properties("aeron.mtu.length=huge"), "--mtu", "2k")[0]["mtu"][0] == "2k"


@pytest.mark.parametrize(
    ("words", "value"),
    [
        (["--sparse"], "true"),
        (["--sparse", "--mtu", "2k"], "true"),
        (["--sparse", "OFF"], "false"),
        (["--sparse=1"], "true"),
        (["--sparse", "--no-sparse"], "false"),
    ],
)
def test_ways_to_give_a_boolean(configure, words, value):
    assert configure(*words)[0]["sparse"] == (value, "command line")


def test_a_tuned_stock_file_is_taken_without_a_word(configure, properties):
    file = properties("""
        agrona.disable.bounds.checks=true
        aeron.cluster.member.id=0
        aeron.pre.touch.mapped.memory=true
        aeron.dir.delete.on.start=true
        aeron.threading.mode=SHARED_NETWORK
        aeron.conductor.idle.strategy=org.agrona.concurrent.BusySpinIdleStrategy
        aeron.multicast.FlowControl.supplier=io.aeron.driver.MinMulticastFlowControlSupplier
        aeron.driver.termination.validator=io.aeron.driver.DefaultAllowTerminationValidator
        aeron.archive.record.checksum=io.aeron.archive.checksum.Crc32
        aeron.archive.replay.checksum=io.aeron.archive.checksum.Crc32
        aeron.archive.control.channel=aeron\\:udp?endpoint\\=localhost\\:9010
        aeron.archive.control.stream.id=0x10
    """)
    config, warnings = configure(file, env={"AERON_DRIVER_NAME_RESOLVER_THRESHOLD": "1000000"})
    assert warnings == ""
    assert {flag: value for flag, (value, source) in config.items() if source != "default"} == {
        "threading-mode": "SHARED_NETWORK",
        "conductor-idle": "spin",
        "flow-control-supplier": "min",
        "allow-terminate": "true",
        "checksum": "CRC-32",
        "control-channel": "aeron:udp?endpoint=localhost:9010",
        "control-stream": "16",
        "resolver-threshold": "1ms",
    }


def test_unknown_and_ignored_names_are_warned_about(configure, properties):
    file = properties("# Tuning\naeron.term.bufer.length=1m\nsync=always\naeron.event.log=all\n")
    _, warnings = configure(file, env={"AERON_MTU_LENTH": "2k"})
    assert f"({file}:2) is not a setting; the nearest is aeron.term.buffer.length" in warnings
    assert f"sync ({file}:3) is not a setting; the nearest is longeron.sync" in warnings
    assert "LENTH (environment) is not a setting; the nearest is AERON_MTU_LENGTH" in warnings
    assert f"aeron.event.log ({file}:4) is ignored" in warnings


@pytest.mark.parametrize(
    "text",
    [
        b"longeron.credential.file=users",
        b"\xef\xbb\xbflongeron.credential.file = users\r\n",
        "longeron.credential.file: users\r\n".encode("utf-16"),
        b"aeron.mtu.length=2k\n\xef\xbb\xbflongeron.credential.file=users",
        b"\xc2\xa0longeron.credentials.file=users",
        b"longeron.credentials.file\xe2\x80\x8b=users",
        b"-Dlongeron.credentials.file=users",
        b'"longeron.credentials.file"="users"',
        b"Longeron.credentials-file=users",
        b"longreon.credentials.file=users",
    ],
)
def test_a_misspelt_setting_of_longeron_in_a_file_stops_the_start(processes, scratch, text):
    (scratch / "saved.properties").write_bytes(text)
    result = processes.run(longeron("serve", "--print-config", scratch / "saved.properties"), 2)
    assert "saved.properties:" in result.stderr
    assert "the nearest is longeron.credentials.file" in result.stderr


@pytest.mark.parametrize(
    ("words", "env", "nearest"),
    [
        (["-Dlongeron.retention.age=1h"], {}, "longeron.retain.age"),
        ([], {"LONGERON_CREDENTIAL_FILE": "users"}, "LONGERON_CREDENTIALS_FILE"),
        ([], {"LONGERON_SNYC": "always"}, "LONGERON_SYNC"),
        ([], {"LONGERON_HLOD": "7y"}, "LONGERON_HOLD"),
    ],
)
def test_so_does_one_in_a_flag_or_a_variable(processes, words, env, nearest):
    result = processes.run(longeron("serve", "--print-config", *words), 2, env=env)
    assert f"the nearest is {nearest}" in result.stderr


def test_the_variables_of_other_programs_do_not(configure):
    names = [
        "SERVICE_HOST",
        "PORT",
        "PORT_8010_UDP",
        "HTTP_PORT",
        "HOME",
        "HOST",
        "ARCHIVE_DIR",
        "VERSION",
    ]
    _, warnings = configure(env={f"LONGERON_{name}": "1" for name in names})
    assert warnings.count("is not a setting") == len(names)


def test_files_joined_with_their_byte_order_marks_are_read_whole(configure, properties):
    file = properties("\ufeffaeron.mtu.length=2k\n\ufeff# Ours\n\ufefflongeron.sync=always\n")
    config, warnings = configure(file)
    assert (config["mtu"][0], config["sync"][0], warnings) == ("2k", "always", "")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("aeron.mtu.length=big", 'server.properties:1): "big" is not a size'),
        ('aeron.archive.dir="/data"', "remove them"),
        ("aeron.mtu.length=1000", "multiple of 32"),
        ("aeron.timer.interval=1.5s", "is not a duration"),
        ("aeron.threading.mode=FAST", "DEDICATED, SHARED_NETWORK, SHARED"),
        ("aeron.archive.segment.file.length=100k", "segment.file.length"),
        ("longeron.loss.rate=5", "longeron.loss.rate"),
        ("aeron.transport.security.conf.dir=/etc/ats", "cannot be honoured"),
        ("aeron.unicast.FlowControl.supplier=com.example.Mine", "cannot be honoured"),
        ("aeron.driver.termination.validator=com.example.Mine", "com.example.Mine"),
    ],
)
def test_a_value_that_cannot_be_honoured_stops_the_start(processes, properties, line, message):
    command = longeron("serve", "--print-config", properties(line))
    assert message in processes.run(command, status=2).stderr


def test_a_missing_file_stops_the_start(processes):
    command = longeron("serve", "--print-config", "absent.properties")
    assert "absent.properties: No such file" in processes.run(command, status=1).stderr


def tables(rows):
    def cell(text):
        return text.replace("|", "\\|")

    lines, group = [], None
    for row in rows:
        if row["group"] != group:
            group = row["group"]
            lines += ["", f"### {group}", "", "| Flag and property | Default | Meaning |"]
            lines += ["|---|---|---|"]
        names = f"`--{row['flag']} {row['takes']}`<br>`{row['property']}`"
        lines += [f"| {cell(names)} | {cell(row['value'] or 'none')} | {cell(row['help'])} |"]
    return "\n".join(lines) + "\n"


def test_the_manual_lists_the_current_settings(processes):
    rows = json.loads(processes.run(longeron("serve", "--print-config", "--json")).stdout)
    current = MANUAL.read_text().split(TABLES_BEGIN)[0] + TABLES_BEGIN + tables(rows)
    if os.environ.get("LONGERON_UPDATE_DOCS"):
        MANUAL.write_text(current)
    assert MANUAL.read_text() == current, "run this test with LONGERON_UPDATE_DOCS=1"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("2m", "120s"), ("0.5s", "500ms"), ("1.5H", "5400s"), (".25ms", "250us"), ("0", "0")],
)
def test_a_duration_in_a_flag(configure, typed, meant):
    rows, _ = configure("--conductor-cycle-threshold", typed)
    assert rows["conductor-cycle-threshold"][0] == meant


def test_a_bare_duration_is_nanoseconds_under_the_names_of_aeron(configure, properties):
    assignment = "aeron.archive.connect.timeout=5000000000"
    for rows, _ in (
        configure(properties(assignment)),
        configure(f"-D{assignment}"),
        configure(env={"AERON_ARCHIVE_CONNECT_TIMEOUT": 5000000000}),
    ):
        assert rows["connect-timeout"][0] == "5s"
