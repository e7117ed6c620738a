"""Help, suggestions and exit statuses. No server is needed."""

import json
import os
import re
import shutil

import pytest

from harness import LONGERON, REPOSITORY, longeron


def commands(processes):
    return re.findall(r"^  ([a-z-]+) ", processes.run(longeron("--help")).stdout, re.MULTILINE)


def test_every_command_has_help_that_fits_and_a_place_in_the_manual(processes):
    manual = (REPOSITORY / "docs/command-line.md").read_text()
    names = commands(processes)
    assert {"demo", "serve", "pub", "sub", "record", "list", "replay", "stat"} <= set(names)
    for name in names:
        text = processes.run(longeron(name, "--help")).stdout
        assert text.startswith(f"Usage: longeron {name} ")
        assert max(map(len, text.splitlines())) <= 100
        assert processes.run(longeron("help", name)).stdout == text
        assert f"longeron {name}" in manual
        own_flags = text.partition("\nFlags:\n")[2].split("\n\n")[0]
        for flag in re.findall(r"^  (--[a-z-]+)", own_flags, re.MULTILINE):
            assert flag in manual, f"{name} {flag}"


def test_version(processes):
    assert re.fullmatch(r"longeron \d+\.\d+\.\d+\n", processes.run(longeron("--version")).stdout)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give a command"),
        (["repaly", 0], 'unknown command "repaly"; did you mean replay?'),
        (["publish"], "did you mean pub?"),
        (["xyzzy"], 'unknown command "xyzzy"\n'),
        (["--dir", "x", "list"], "give a command first"),
        (["list", "--jsno"], "unknown flag --jsno; did you mean --json?"),
        (["list", "-json"], "did you mean --json?"),
        (["serve", "--term-lenght=1m"], "did you mean --term-length?"),
        (["serve", "--aeron.mtu.length=8k"], "did you mean --mtu?"),
        (["serve", "-Daeron.dir"], "-Dname=value"),
        (["serve", "--sync"], "--sync needs interval|always|never"),
        (["list", "--dir"], "--dir needs DIR"),
        (["list", "--dir", ""], "--dir needs DIR"),
        (["list", "--json=yes"], "--json takes no value"),
        (["list", "extra"], 'unexpected argument "extra"'),
        (["list", "--archive", "localhost"], "--archive: "),
        (["list", "--timeout", "5"], "with a unit"),
        (["list", "--timeout", "1M"], "write m for minutes"),
        (["list", "--timeout", "0.1ms"], "give at least 1ms"),
        (["list", "--timeout", "1.s"], "is not a duration"),
        (["list", "--timeout", "9999999h"], "64 bits"),
        (["doctor", "--for", "61m"], "give at most 1h"),
        (["serve", "--print-config", "--connect-timeout", "5"], "as in 5s or 5ms"),
        (["pub", "aeron:ipc"], "give CHANNEL STREAM"),
        (["pub", "aeron:ipc", "ticks"], 'the stream id is "ticks"'),
        (["pub", "aeron:ipc", 2**31], "32 bits"),
        (["pub", "aeron:ipc", 1, "--format", "raw"], "use lines or binary"),
        (["sub", "aeron:ipc", 1, "--count", -1], '--count is "-1"'),
        (["replay", "first"], 'the recording id is "first"'),
        (["replay", 0, "--to", "aeron:ipc"], "--to needs CHANNEL STREAM"),
        (["replay", 0, "--since", "03/04/2026"], "either the day or the month"),
        (["replay", 0, "--since", "1m", "--until", "2m"], "earlier than --since"),
        (["replay", 0, "--until", "now", "--follow"], "not both"),
        (["replay", 0, "--speed", "0"], "a factor above 0"),
        (["sub", "aeron:ipc", 1, "--from-start", "--since", "1m"], "not both"),
        (["sub", "aeron:ipc", 1, "--archive", "localhost:1"], "add --from-start"),
        (["purge", 0, "--before", "soon"], "is not a time"),
        (["replicate", 0], "give --source"),
        (["add-user", "ann"], "give --credentials-file"),
        (["add-user", "ann lee", "--credentials-file", "users"], "a user name must be"),
        (["remove-user", "ann:", "--credentials-file", "users"], "a user name must be"),
    ],
)
def test_wrong_usage_exits_with_2(processes, shm, words, message):
    result = processes.run(longeron(*words), status=2, env={"AERON_DIR": shm})
    assert message in result.stderr
    assert "--help" in result.stderr


@pytest.mark.parametrize("duration", ["1m", "0.5s"])
@pytest.mark.parametrize("words", [["list", "--timeout"], ["doctor", "--for"]])
def test_a_duration_may_be_in_minutes_or_have_a_fraction(processes, shm, words, duration):
    result = processes.run(longeron(*words, duration, "--dir", shm), status=1)
    assert f" in {shm}" in result.stdout + result.stderr


def test_a_typed_escape_sequence_is_shown_as_text(processes):
    assert "\\x1b[2J" in processes.run(longeron("\x1b[2J"), status=2).stderr


def test_a_full_output_is_a_failure(processes):
    with open("/dev/full", "wb") as full:
        assert "No space left" in processes.run([LONGERON, "--help"], 1, stdout=full).stderr


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_the_man_page_renders_with_every_command_and_setting(processes):
    source = processes.run(longeron("manual")).stdout
    page = processes.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou"], input=source)
    assert page.stderr == ""
    for name in commands(processes):
        assert f"longeron {name}" in page.stdout
    for row in json.loads(processes.run(longeron("serve", "--print-config", "--json")).stdout):
        for name in f"--{row['flag']}", row["property"], row["variable"]:
            assert name in page.stdout


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("repl", ["replay", "replicate"]),
        ("help tru", ["truncate"]),
        ("replay 0 --fo", ["--follow", "--format"]),
        ("pub c 1 --format ", ["lines", "binary"]),
        ("serve --sync a", ["always"]),
        ("serve --sparse --ipc-t", ["--ipc-term-length"]),
        ("sub c 1 --count ", []),
        ("list --dir ", []),
    ],
)
def test_bash_completes(processes, line, offered):
    script = processes.run(longeron("completion")).stdout
    script += 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _longeron; echo "${COMPREPLY[@]}"'
    result = processes.run(["bash", "-s", "longeron", *line.split(" ")], input=script)
    assert (result.stdout.split(), result.stderr) == (offered, "")


@pytest.mark.parametrize("words", [["manual"], ["demo", "--count", 10]])
def test_a_closed_pipe_is_no_failure(processes, words):
    reading, writing = os.pipe()
    os.close(reading)
    assert processes.run(longeron(*words), stdout=writing).stderr == ""
    os.close(writing)
