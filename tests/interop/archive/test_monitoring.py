"""`longeron doctor` on stock's server, and on ours with a stock client."""

import pytest

from harness import udp_channel, wait_for
from interop.archive.servers import run_scenarios, start_java
from system.monitor.situations import (
    MORE_THAN_A_WINDOW,
    await_finding,
    diagnose,
    open_stream,
    stall_a_subscriber,
)


def test_a_healthy_stock_server_gets_no_complaint(serve_stock):
    events = {
        "aeron.archive.recording.events.enabled": "true",
        "aeron.archive.recording.events.channel": "aeron:ipc",
    }
    theirs = serve_stock(events)
    doctor = theirs.spawn("doctor")
    run_scenarios(theirs, "Directory", "fill")
    doctor.wait(status=0)
    assert diagnose(theirs.processes, "--dir", theirs.dir) == []


def test_troubles_in_a_stock_driver_are_named(serve_stock):
    theirs = serve_stock()
    slow = stall_a_subscriber(theirs, udp_channel(), 7)
    assert f"(process {slow.pid})" in await_finding(theirs, "slow-subscriber")

    channel = udp_channel()
    theirs.spawn("sub", channel, 1002)
    open_stream(theirs, f"{channel}|mtu=1408|term-length=64k", 1001, "--concurrent")
    for other in "mtu=4096|term-length=64k", "mtu=1408|term-length=128k":
        theirs.run("pub", f"{channel}|{other}", 1001, "--concurrent", status=1)

    def remedies():
        found = {f["kind"]: f["remedy"] for f in diagnose(theirs.processes, "--dir", theirs.dir)}
        return found if "something listens" in found.get("no-subscriber", "") else None

    assert set(wait_for(remedies)) == {"slow-subscriber", "no-subscriber", "mtu", "term-length"}


@pytest.mark.parametrize("whose", ["serve_ours", "serve_stock"])
def test_a_stock_subscriber_is_traced_to_its_process(request, whose):
    server = request.getfixturevalue(whose)()
    client = start_java(server, "Scenarios", "Idler")
    client.wait_for_output("^subscribed$")
    server.spawn("pub", "aeron:ipc", 7, input=MORE_THAN_A_WINDOW)
    assert f", in process {client.pid}. " in await_finding(server, "slow-subscriber")
