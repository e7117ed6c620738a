"""purge --dry-run, and the retention rules that it tries."""

import json

import pytest

from harness import longeron, wait_for
from system.cli.support import IPC, SEGMENT, numbered_lines, record

COUNT = 3 * SEGMENT // 64 + 100


def test_a_dry_run_foretells_what_the_server_deletes(processes, serve):
    server = serve(settings={"aeron.archive.segment.file.length": SEGMENT})
    record(server, 1001, "oldest\n")
    record(server, 1002, numbered_lines(COUNT))
    before = server.json("list")
    rule = ["--retain-bytes", 2 * SEGMENT]

    dry_run = longeron("purge", "--dry-run", "--archive-dir", server.archive_dir, *rule)
    assert "Nothing has been deleted" in processes.run(dry_run).stderr
    foretold = json.loads(processes.run([*dry_run, "--json"]).stdout)
    assert [(row["id"], row["whole"], row["to_position"], row["rule"]) for row in foretold] == [
        (0, True, 64, "retain-bytes"),
        (1, False, 2 * SEGMENT, "retain-bytes"),
    ]
    assert server.json("purge", 1, "--dry-run")[0]["whole"]
    assert server.json("purge", 1, "--dry-run", "--before", SEGMENT)[0]["to_position"] == SEGMENT
    assert server.json("list") == before

    server.stop()
    server.arguments += rule
    server.start()
    wait_for(
        lambda: [(r["id"], r["start_position"]) for r in server.json("list")] == [(1, 2 * SEGMENT)],
        "the rule to take effect",
    )
    server.process.wait_for_output(
        r"purge of recording 0, positions 0 to 64: .* asked by retention \(--retain-bytes\)"
    )


def test_a_dry_run_finds_the_archive_as_the_server_does(processes, server, scratch):
    record(server, 1001, numbered_lines(COUNT))
    dry_run = longeron("purge", "--dry-run", "--retain-bytes", "1m", "--json")
    by_variable = processes.run(dry_run, env={"AERON_ARCHIVE_DIR": server.archive_dir})
    assert [row["id"] for row in json.loads(by_variable.stdout)] == [0]
    by_flag = [*dry_run, "--archive-dir", server.archive_dir]
    assert processes.run(by_flag, env={"AERON_ARCHIVE_DIR": scratch}).stdout == by_variable.stdout


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["purge"], "give ID"),
        (["purge", "--dry-run"], "a rule to try"),
        (["purge", "--retain-age", "1d"], "go with --dry-run"),
        (["purge", 0, "--dry-run", "--retain-age", "1d"], "no ID"),
        (["purge", "--dry-run", "--retain-age", "7"], "an age such as"),
        (["serve", "--retain-bytes", "10"], "a size such as"),
        (["serve", "--print-config", "--retain-age", "1M"], "30d for a month, or 1m for a minute"),
        (["serve", "--print-config", "--retain-streams", "7:age=6M"], "months or minutes"),
        (["purge", "--dry-run", "--retain-bytes", "500M", "--retain-age", "1M"], '"1M" could be'),
    ],
)
def test_a_rule_that_is_misplaced_or_misspelt_is_wrong_usage(processes, words, complaint):
    assert complaint in processes.run(longeron(*words), status=2).stderr


def test_a_users_stream_is_not_taken_for_a_clusters(serve):
    server = serve("--retain-age", "1s")
    for stream, channel in [(100, IPC), (106, IPC), (107, IPC), (1, f"{IPC}?alias=log")]:
        server.run("pub", channel, stream, "--record", input="gone\n")
    wait_for(lambda: server.json("list") == [], "the rule to take effect")


def test_what_is_exempt_is_logged_at_the_start(server):
    server.run("pub", f"{IPC}?alias=snapshot", 106, "--record", input="kept\n")
    record(server, 1, "gone\n")
    server.stop()
    server.arguments += ["--retain-age", "1s"]
    server.start().process.wait_for_output("exempts recording 0 .* stream 106, as an Aeron Cluster")
    wait_for(lambda: [r["id"] for r in server.json("list")] == [0], "the rule to take effect")


def test_the_oldest_go_first_among_more_than_one_plan_takes(server):
    for _ in range(30):
        server.run("pub", IPC, 1, "--record", input=numbered_lines(128))
    server.stop()
    server.arguments += ["--retain-bytes", "64k"]
    server.start()
    wait_for(lambda: len(server.json("list")) <= 8, "the rule to take effect")
    assert [r["id"] for r in server.json("list")] == list(range(22, 30))
