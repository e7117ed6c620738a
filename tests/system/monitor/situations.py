"""Troubles to put a server in, for the tools that should notice them."""

import json
import shutil
import signal
import urllib.error
import urllib.request

import pytest

from harness import longeron, wait_for

# Markup, quotes, a backslash and a terminal escape, none of which may act as such anywhere.
AWKWARD_ALIAS = "<b>x</b>\"'\\\x1b[31m"
SHOWN_ALIAS = "<b>x</b>\"'\\\\x1b[31m"
REC_POS = 100
MORE_THAN_A_WINDOW = ("x" * 1000 + "\n") * 2000
# A paused client is released after the liveness timeout, which a loaded machine could reach.
PATIENT = {"aeron.client.liveness.timeout": "100s", "aeron.publication.unblock.timeout": "200s"}
HTTP = ("--http", "127.0.0.1:0")


def port_of(server):
    return int(server.process.wait_for_output(r"status on http://127\.0\.0\.1:(\d+)/").group(1))


def fetch(server, path, method="GET"):
    request = urllib.request.Request(f"http://127.0.0.1:{port_of(server)}{path}", method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def render(server, scratch):
    """The status page as a browser has it, without its script."""
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server"]
    browser += ["--disable-background-networking", "--disable-component-update"]
    browser += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    browser += [f"--user-data-dir={scratch}", "--virtual-time-budget=2500", "--dump-dom"]
    page = server.processes.run([*browser, f"http://127.0.0.1:{port_of(server)}/"]).stdout
    return page[: page.index("<script>")]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def streams(server, stream_id):
    return [s for s in server.json("stat")["streams"] if s["stream_id"] == stream_id]


def open_stream(server, channel, stream_id, *options):
    """Starts a publisher that holds its publication open, and publishes what it is written."""
    publisher = server.spawn("pub", channel, stream_id, *options)
    wait_for(lambda: streams(server, stream_id), "the publication")
    return publisher


def open_recorded_stream(server, channel, stream_id):
    """As `open_stream`. Its recording starts later, once the disk has synced the catalog."""
    before = len(server.counters(REC_POS))
    publisher = open_stream(server, channel, stream_id, "--record")
    wait_for(lambda: len(server.counters(REC_POS)) > before, "the recording")
    return publisher


def stall_a_subscriber(server, channel, stream_id, *options):
    """Returns a subscriber that has been paused, and that a publisher now waits for."""
    subscriber = server.spawn("sub", channel, stream_id)

    def has_joined():
        # Another subscriber is enough for `pub`, so this one can miss a message.
        server.run("pub", channel, stream_id, input="first\n")
        # A subscriber that is paused too soon would hold this stream open as well.
        wait_for(lambda: not streams(server, stream_id), "the end of the first stream")
        return "first" in subscriber.stdout

    wait_for(has_joined, "the subscriber to join")
    subscriber.signal(signal.SIGSTOP)
    server.spawn("pub", channel, stream_id, *options, input=MORE_THAN_A_WINDOW)
    return subscriber


def diagnose(processes, *options):
    """The findings, having checked that the exit status agrees with them."""
    doctor = processes.run(longeron("doctor", "--json", "--for", "300ms", *options), status=None)
    findings = json.loads(doctor.stdout)
    assert doctor.returncode == (1 if findings else 0)
    return findings


def await_finding(server, kind, *options, beside=None):
    """Waits for a finding of that kind, the only one but for `beside`, and returns its words."""

    def look():
        findings = diagnose(server.processes, "--dir", server.dir, *options)
        findings = [finding for finding in findings if finding["kind"] != beside]
        return findings if any(finding["kind"] == kind for finding in findings) else None

    (finding,) = wait_for(look, f"doctor to find {kind}")
    return f"{finding['problem']} {finding['remedy']}"
