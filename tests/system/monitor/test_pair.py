"""A pair's roles, lag and troubles, in stat, top, doctor, the metrics and the status page."""

import html
import json
import re
import shutil

import pytest

from harness import udp_channel, wait_for
from harness.pair import start_standby
from harness.small_disk import SmallDisk
from system.cli.support import IPC, SEGMENT, await_recorded, record
from system.monitor.situations import (
    HTTP,
    MORE_THAN_A_WINDOW,
    PATIENT,
    await_finding,
    diagnose,
    fetch,
    needs,
    render,
)
from system.monitor.test_top import Terminal

CHECKS = "/healthz", "/primary", "/standby"


def role(server):
    (archive,) = server.json("stat")["archives"]
    return archive


def await_role(server, **fields):
    def matches():
        found = role(server)
        return found if fields.items() <= found.items() else None

    return wait_for(matches, str(fields))


def await_line(server, line, *command):
    wait_for(lambda: line in server.run(*command, status=None).stdout, line)


def kinds(server):
    return [f["kind"] for f in diagnose(server.processes, "--dir", server.dir, "--for", "50ms")]


def metrics(server):
    found = re.findall(
        r"^longeron_(pair_.*|retention_.*) (\S+)$", fetch(server, "/metrics")[1], re.M
    )
    return {name: float(value) for name, value in found}


def await_metrics(server, **values):
    wait_for(lambda: values.items() <= metrics(server).items(), str(values))
    return metrics(server)


def await_checks(server, *statuses):
    wait_for(lambda: tuple(fetch(server, path)[0] for path in CHECKS) == statuses, str(statuses))


@pytest.fixture
def primary(serve):
    return serve(*HTTP, settings=PATIENT)


@pytest.fixture
def standby(serve, primary):
    standby = start_standby(serve, primary, *HTTP, settings=PATIENT)
    await_role(primary, caught_up=True)
    await_role(standby, caught_up=True)
    return standby


def test_a_server_with_no_pair_says_nothing_of_one(primary):
    for command in ["stat"], ["doctor", "--for", "50ms"]:
        assert not re.search("primary|standby|epoch", primary.run(*command).stdout, re.I)
    assert not [name for name in metrics(primary) if name.startswith("pair_")]
    assert json.loads(fetch(primary, "/state.json")[1])["pair"] is None
    assert await_role(primary, role="primary", paired=False)["lag_bytes"] is None
    await_checks(primary, 200, 200, 503)


def test_a_sound_pair_shows_its_roles_and_they_follow_a_failover(primary, standby):
    primary.run("record", IPC, 1)
    primary.spawn("pub", IPC, 1).write("live\n")
    await_recorded(standby, 1, 64)
    for new, old, epoch in (primary, standby, 1), (standby, primary, 2):
        if epoch == 2:
            standby.run("promote")
        line = f"Primary at epoch {epoch}; standby {old.control_endpoint}: up to date"
        await_line(new, line, "stat")
        line = f"Standby at epoch {epoch}; following {new.control_endpoint}: up to date"
        await_line(old, line, "stat")
        await_role(old, role="standby", epoch=epoch, caught_up=True, lag_bytes=0, problem=None)
        if epoch == 1:  # After the handover, the first publisher has lost its recording.
            await_line(old, line, "doctor", "--for", "50ms")
            assert kinds(new) == []
        await_checks(new, 200, 200, 503)
        await_checks(old, 200, 503, 200)
        await_metrics(new, pair_primary=1, pair_epoch=epoch, pair_connected=1, pair_lag_seconds=0)
        shown = await_metrics(old, pair_primary=0, pair_epoch=epoch, pair_caught_up=1)
        assert f'pair_info{{role="standby",peer="{new.control_endpoint}"}}' in shown
        assert "pair_lease_held" not in shown
        assert "longeron_standing_state{" not in fetch(old, "/metrics")[1]


def test_an_absent_standby_and_what_retention_does_about_it(serve):
    primary = serve(*HTTP, "--retain-bytes", SEGMENT, "--standby-extra-bytes", SEGMENT)
    standby = start_standby(serve, primary)
    standby.stop()
    heard = await_role(primary, connected=False)["peer_heard_time"]
    words = await_finding(primary, "no-standby")
    assert f"standby at {standby.control_endpoint}: not heard since {heard}" in words
    assert "longeron drop-standby" in words

    length = record(primary, 1, MORE_THAN_A_WINDOW + MORE_THAN_A_WINDOW[:200_200])["stop_position"]
    shown = await_metrics(
        primary,
        pair_connected=0,
        pair_lag_bytes=length - SEGMENT,
        retention_waiting=1,
        retention_not_copied_bytes_total=SEGMENT,
    )
    wait_for(lambda: metrics(primary)["pair_lag_seconds"] > shown["pair_lag_seconds"], "more lag")
    assert kinds(primary)[:3] == ["no-standby", "retention-overtook", "retention-waits"]
    assert "deleted 1.0 MiB that the standby never got" in primary.run("stat").stdout
    await_checks(primary, 200, 200, 503)

    primary.run("drop-standby")
    await_role(primary, paired=False, retention_waits=False)
    assert "no-standby" not in kinds(primary)


def test_a_standby_without_its_primary_is_healthy_and_says_why(primary, standby):
    primary.stop()
    words = await_finding(standby, "no-primary")
    assert f"its primary at {primary.control_endpoint}: not heard since" in words
    assert "longeron promote" in words
    assert "cannot follow" in await_role(standby, connected=False, lag_bytes=None)["problem"]
    await_checks(standby, 200, 503, 503)
    assert "pair_lag_bytes" not in await_metrics(standby, pair_connected=0)


def test_a_standby_that_cannot_write_says_so_and_lags(serve, processes, primary):
    disk = SmallDisk(processes, "8m")
    place = {"prefix": disk.prefix, "archive_dir": disk.path / "archive"}
    standby = start_standby(serve, primary, **place)
    disk.fill()
    record(primary, 1, MORE_THAN_A_WINDOW)
    wait_for(lambda: "not-following" in kinds(standby), "the standby's failure")
    assert "no space" in await_role(standby, connected=True)["problem"].lower()
    wait_for(lambda: role(primary)["lag_bytes"] > SEGMENT, "the lag")
    disk.make_room()
    await_role(standby, problem=None, lag_bytes=0)


def test_two_primaries_are_found_and_get_no_traffic(primary, standby):
    standby.stop()
    primary.stop()
    shutil.rmtree(standby.archive_dir)
    shutil.copytree(primary.archive_dir, standby.archive_dir)
    del standby.settings["longeron.standby.of"]
    standby.start()
    primary.start()
    assert standby.control_endpoint in await_finding(primary, "two-primaries")
    await_checks(primary, 200, 503, 503)
    assert any('pair_problem{kind="two-primaries"' in name for name in metrics(primary))


@needs("chromium")
@needs("promtool")
@needs("tmux")
def test_foreign_words_stay_text(serve, processes, scratch, primary):
    channel = udp_channel()
    address = f"{channel}|alias=<b>x</b>\"'\\"
    settings = {"aeron.archive.control.channel": channel}
    standby = start_standby(serve, primary, "--advertise", address, settings=settings)
    await_role(primary, peer=address, caught_up=True)
    terminal = Terminal(processes, scratch, primary.command("top", "--interval", "200ms"))
    terminal.shows(rf"^Primary at epoch 1; standby {re.escape(address)}: up to date$")
    standby.stop()
    await_metrics(primary, pair_connected=0)
    processes.run(["promtool", "check", "metrics"], input=fetch(primary, "/metrics")[1])
    page = render(primary, scratch)
    assert f'<p class="soft">standby {html.escape(address, quote=False)}</p>' in page
    assert 'Role, at epoch 1</p><p class="figure">Primary<' in page
    assert '<p class="bad">not heard since' in page
    assert "<b>x</b>" not in page
