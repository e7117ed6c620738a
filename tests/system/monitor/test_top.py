"""`longeron top`, in a tmux of its own."""

import re
import shlex
import signal
import subprocess

import pytest

from harness import wait_for
from system.monitor.situations import (
    AWKWARD_ALIAS,
    PATIENT,
    SHOWN_ALIAS,
    needs,
    open_recorded_stream,
    open_stream,
    stall_a_subscriber,
)


class Terminal:
    def __init__(self, processes, scratch, command, columns=160, rows=24):
        self.prefix = ["tmux", "-f", "/dev/null", "-S", scratch / "tmux"]
        processes.start([*self.prefix, "-D"])
        wait_for((scratch / "tmux").exists)
        line = f"unset COLUMNS LINES; {shlex.join(map(str, command))}; echo status $?; cat"
        self.tmux("new-session", "-d", "-x", columns, "-y", rows, line)

    def tmux(self, *arguments):
        command = [str(word) for word in (*self.prefix, *arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def shows(self, pattern):
        def found():
            self.screen = self.tmux("capture-pane", "-p")
            return re.search(pattern, self.screen, re.MULTILINE)

        try:
            return wait_for(found)
        except AssertionError:
            pytest.fail(f"no {pattern!r} on the screen:\n{self.screen}")


@needs("tmux")
def test_streams_rates_and_recordings_are_live(processes, scratch, server):
    terminal = Terminal(processes, scratch, server.command("top", "--interval", "200ms"))
    terminal.shows(rf"^Longeron in {server.dir}, process {server.process.pid}$")
    publisher = open_stream(server, f"aeron:ipc?alias={AWKWARD_ALIAS}", 7, "--record")
    terminal.shows(rf"^pub +7 +-?\d+ +0 B +0 B .*{re.escape(SHOWN_ALIAS)}")

    def has_a_rate():
        publisher.write(("x" * 992 + "\n") * 10)
        return re.search(
            r"^pub +7 +-?\d+ +\d+\.\d [KM]iB ", terminal.tmux("capture-pane", "-p"), re.M
        )

    wait_for(has_a_rate)
    terminal.shows(r'^  recorder .*"archive"')
    terminal.shows(r"^0 +7 +-?\d+ +\d+\.\d [KM]iB +0 B  aeron:ipc")
    terminal.tmux("send-keys", "q")
    terminal.shows("^status 0$")


@needs("tmux")
def test_the_bottleneck_is_marked(processes, scratch, server):
    slow = stall_a_subscriber(server, "aeron:ipc", 7)
    terminal = Terminal(processes, scratch, server.command("top", "--interval", "200ms"))
    terminal.shows(rf"^  subscriber +1\d\d\.\d KiB +bottleneck .*\(process {slow.pid}\)")
    terminal.shows("^! Stream 7 on aeron:ipc has a slow subscriber")


@needs("tmux")
def test_a_stream_is_shown_before_its_recording_starts(processes, scratch, serve):
    driver = serve("--only", "driver", settings=PATIENT)
    archive = serve("--only", "archive", dir=driver.dir)
    open_recorded_stream(driver, "aeron:ipc", 6)
    driver.run("record", "aeron:ipc", 7)
    wait_for(lambda: len(driver.json("stat")["streams"]) == 3, "only pub's streams to be left")
    archive.process.signal(signal.SIGSTOP)
    open_stream(driver, "aeron:ipc", 7)
    terminal = Terminal(processes, scratch, driver.command("top", "--interval", "200ms"))
    try:
        terminal.shows(r"^pub +7 (.*\n)+RECORDING")
    finally:
        archive.process.signal(signal.SIGCONT)
    assert re.findall(r"^pub +(\d+) ", terminal.screen, re.M) == ["6", "7"], "no control streams"


@needs("tmux")
def test_a_small_terminal_scrolls_and_a_restart_is_outlasted(processes, scratch, server):
    for stream_id in range(101, 109):
        open_recorded_stream(server, "aeron:ipc", stream_id)
    command = server.command("top", "--interval", "200ms")
    terminal = Terminal(processes, scratch, command, columns=40, rows=10)
    terminal.shows("^KIND")
    assert "RECORDING" not in terminal.screen
    terminal.tmux("send-keys", *["NPage"] * 20)
    terminal.shows(r"^7 +108 ")

    terminal.tmux("resize-window", "-x", 160, "-y", 60)
    server.kill()
    terminal.shows("NOT RUNNING")
    terminal.shows(rf"process {server.start().process.pid}$")
    terminal.tmux("send-keys", "q")
    terminal.shows("^status 0$")


def test_without_a_terminal_it_points_to_stat(server):
    assert "longeron stat" in server.run("top", status=2).stderr
