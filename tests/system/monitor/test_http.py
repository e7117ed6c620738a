"""`serve --http`: the metrics, the health check and the page."""

import contextlib
import html
import re
import signal
import socket

import pytest

from harness import REPOSITORY, Server, wait_for
from system.monitor.situations import (
    AWKWARD_ALIAS,
    HTTP,
    MORE_THAN_A_WINDOW,
    PATIENT,
    SHOWN_ALIAS,
    fetch,
    needs,
    open_stream,
    port_of,
    render,
    stall_a_subscriber,
)

ALERTS = REPOSITORY / "examples/alerts.yml"
CHANNEL = f"aeron:ipc?alias={AWKWARD_ALIAS}"


def metric(server, name, *labels):
    """The values of the samples whose labels include those given."""
    samples = re.findall(rf"^longeron_{name}(\{{.*\}})? (\d+)$", fetch(server, "/metrics")[1], re.M)
    return [int(value) for found, value in samples if all(label in found for label in labels)]


@pytest.fixture
def server(serve, scratch, request):
    if not hasattr(request, "param"):
        return serve(*HTTP, settings=PATIENT)
    (scratch / "<b>cold").mkdir()
    return serve(*HTTP, "--tier", f"file://{scratch}/<b>cold", settings=PATIENT)


@pytest.fixture
def busy(server):
    """A stopped recording, an active one that a subscriber holds up, and an error."""
    server.run("pub", "aeron:ipc", 6, "--record", input="one\n")
    server.slow = stall_a_subscriber(server, CHANNEL, 7, "--record")
    server.run("pub", f"{CHANNEL}|mtu=7", 8, status=1)
    wait_for(lambda: metric(server, "stream_held_up", 'stream_id="7"') == [1])
    return server


def test_it_is_off_by_default_and_its_library_is_not_loaded(serve):
    process = serve().process
    assert "http" not in process.stderr
    with open(f"/proc/{process.pid}/maps") as maps:
        assert "libmicrohttpd" not in maps.read()


def test_metrics_follow_a_recording(server):
    publisher = open_stream(server, "aeron:ipc", 7, "--record")
    publisher.write(("x" * 992 + "\n") * 100)
    names = "stream_position", "recording_position", "recording_durable"

    def positions():
        return [metric(server, f"{name}_bytes_total", 'stream_id="7"') for name in names]

    wait_for(lambda: positions() == [[102400]] * 3)
    wait_for(lambda: metric(server, "archive_written_bytes_total") == [102400])
    assert metric(server, "archive_recordings") == [1]
    assert metric(server, "subscriber_lag_bytes", 'client="archive"', 'stream_id="7"') == [0]

    open_stream(server, "aeron:ipc", 8)
    wait_for(lambda: metric(server, "stream_unsubscribed", 'stream_id="8"') == [1])
    assert metric(server, "stream_unsubscribed", 'stream_id="7"') == [0]


@needs("promtool")
def test_promtool_accepts_the_metrics_and_the_rules(processes, busy):
    text = fetch(busy, "/metrics")[1]
    assert SHOWN_ALIAS.replace("\\", "\\\\").replace('"', '\\"') in text
    processes.run(["promtool", "check", "metrics"], input=text)
    processes.run(["promtool", "check", "rules", "--lint-fatal", ALERTS])


@pytest.mark.parametrize("server", ["with a tier"], indirect=True)
def test_the_rules_and_the_manual_name_the_metrics_that_exist(server):
    wait_for(lambda: metric(server, "tier_held_up"))
    served = set(re.findall(r"^# TYPE (\w+)", fetch(server, "/metrics")[1], re.M))
    assert set(re.findall(r"longeron_\w+", ALERTS.read_text())) <= served
    manual = (REPOSITORY / "docs/operations.md").read_text()
    assert set(re.findall(r"`(longeron_\w+)`", manual)) == served


@needs("chromium")
@pytest.mark.parametrize("server", ["with a tier"], indirect=True)
def test_the_page_shows_the_bottleneck_and_keeps_an_alias_as_text(scratch, busy):
    wait_for(lambda: "slow subscriber" in fetch(busy, "/state.json")[1])
    page = render(busy, scratch)

    (bottleneck,) = re.findall(r'<div class="stage bottleneck">.*?</div>', page)
    assert f"(process {busy.slow.pid})" in bottleneck
    assert re.search(r'<figure class="rate".*?points="\S+ \S+', page)
    assert re.search(r"<td>0</td><td>6</td><td>stopped</td><td>64 B</td>", page)
    assert re.search(r"<td>1</td><td>7</td><td><span[^>]*>active<", page)
    assert re.search(r"<td>driver</td><td>1</td><td>[^<]*mtu=7", page)
    assert f"for {busy.archive_dir}" in page
    assert html.escape(SHOWN_ALIAS, quote=False) in page
    assert "<b>x</b>" not in page
    assert re.search(r"Cold tier</p>.*?&lt;b&gt;cold</p><p[^>]*>segments: \d+ plain", page)


def test_health_and_wrong_requests(server):
    assert fetch(server, "/healthz") == (200, "ok\n")
    assert fetch(server, "/healthz", "HEAD") == (200, "")
    assert fetch(server, "/nothing")[0] == 404
    assert fetch(server, "/", "POST")[0] == 405


def test_an_archive_whose_driver_hangs_is_unhealthy(serve):
    driver = serve("--only", "driver")
    archive = serve("--only", "archive", *HTTP, dir=driver.dir)
    assert fetch(archive, "/healthz")[0] == 200
    driver.process.signal(signal.SIGSTOP)
    wait_for(lambda: fetch(archive, "/healthz")[0] == 503)
    driver.process.signal(signal.SIGCONT)
    wait_for(lambda: fetch(archive, "/healthz")[0] == 200)


def test_clients_that_neither_finish_nor_read_disturb_nothing(server):
    with contextlib.ExitStack() as sockets:
        for request in [b"GET /metrics HT", b"GET / HTTP/1.1\r\nHost: x\r\n\r\n" * 500] * 10:
            client = sockets.enter_context(socket.create_connection(("127.0.0.1", port_of(server))))
            client.sendall(request)
        server.run("pub", "aeron:ipc", 7, "--record", input=MORE_THAN_A_WINDOW)
        assert server.run("replay", 0).stdout == MORE_THAN_A_WINDOW
        assert fetch(server, "/healthz")[0] == 200
        server.stop()


def test_a_bad_or_busy_address_stops_the_start(processes, shm, server):
    busy = f"127.0.0.1:{port_of(server)}"
    for address, cause, status in ("8080", "--http", 2), (busy, "in use", 1):
        second = Server(processes, shm, "--http", address)
        assert cause in processes.run(second.serve_command(), status).stderr
