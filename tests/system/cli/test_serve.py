import json
import os
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest

from harness import LONGERON, TIMEOUT, Server, free_port, longeron, udp_channel, wait_for
from system.cli.support import Terminal, numbered_lines, record, recordings


def threads(process):
    """Each thread's id by its name."""
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    return {(task / "comm").read_text().strip(): int(task.name) for task in tasks}


def test_one_line_says_where_it_listens_and_stores(server):
    (line,) = server.process.stderr.splitlines()
    for fact in server.dir, server.archive_dir, server.control_endpoint, "sync interval":
        assert str(fact) in line
    assert server.process.stdout == ""
    server.process.signal(signal.SIGINT)
    server.process.wait(0)


def test_a_json_log_holds_nothing_else(processes, shm, serve):
    flags = ["--only", "driver", "--log-format", "json", '-Dodd"\x1b=1']
    server = serve(*flags)
    second = processes.run(Server(processes, shm, *flags, dir=server.dir).serve_command(), 1)
    server.stop()
    events = [json.loads(line) for line in (server.process.stderr + second.stderr).splitlines()]
    assert [event["level"] for event in events] == ["warning", "info", "info", "warning", "error"]
    assert events[0]["message"].startswith('odd"\\x1b (command line) is not a setting')
    assert events[0]["time"].endswith("Z")


@pytest.mark.parametrize("abstract", [False, True])
def test_a_service_manager_hears_of_the_start_and_the_stop(processes, shm, abstract):
    name = str(shm / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" * abstract + name)
        manager.settimeout(TIMEOUT)
        server = Server(processes, shm, "--log-level", "off")
        process = processes.start(
            server.serve_command(), env={"NOTIFY_SOCKET": "@" * abstract + name}
        )
        assert manager.recv(100) == b"READY=1"
        assert server.json("list") == []
        process.stop(0)
        assert manager.recv(100) == b"STOPPING=1"
    assert process.stderr == ""


def test_the_archive_goes_in_the_current_directory_by_default(processes, serve):
    serve(settings={"aeron.archive.dir": None})
    assert (processes.directory / "aeron-archive/archive.catalog").exists()


def test_as_aeronmd_it_is_a_driver_configured_as_stock_s_is(processes, scratch, shm):
    (scratch / "aeronmd").symlink_to(LONGERON)
    (scratch / "driver.properties").write_text("aeron.dir.delete.on.shutdown=true\n")
    command = [scratch / "aeronmd", "-Daeron.print.configuration=true", "driver.properties"]
    driver = processes.start(command, env={"AERON_DIR": shm / "aeron"}, cwd=scratch)
    line = driver.wait_for_output("is ready: .*\n").group()
    assert str(shm / "aeron") in line
    assert "archive" not in line
    assert "driver.properties:1" in driver.stdout
    driver.stop(0)
    assert os.listdir(shm) == []


def test_an_archive_runs_beside_another_driver_and_exits_when_that_does(serve):
    driver = serve("--only", "driver")
    archive = serve("--only", "archive", dir=driver.dir)
    assert driver.run("replay", record(driver, 1, "kept\n")["id"]).stdout == "kept\n"
    driver.stop()
    archive.process.wait(1)
    assert "lost the driver" in archive.process.stderr


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("", {"driver", "archive", "recorder"}),
        ("--threading-mode DEDICATED", {"conductor", "sender", "receiver", "archive", "recorder"}),
        (
            "--network-idle backoff --archive-threading-mode SHARED",
            {"conductor", "network", "archive"},
        ),
        (
            "--shared-idle sleep-ms --replayer-idle sleep-ns",
            {"driver", "archive", "recorder", "replayer"},
        ),
        ("--shared-idle controllable --archive-idle yield", {"driver", "archive", "recorder"}),
    ],
)
def test_each_layout_records_and_replays(serve, flags, names):
    two_cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    server = serve(*flags.split(), prefix=["taskset", "-c", two_cores])
    agents = {
        "driver",
        "conductor",
        "sender",
        "receiver",
        "network",
        "archive",
        "recorder",
        "replayer",
    }
    assert set(threads(server.process)) & agents == names
    server.run("pub", udp_channel(), 1, "--record", input=numbered_lines(1000))
    assert server.run("replay", 0).stdout == numbered_lines(1000)


def test_a_thread_is_pinned_or_the_start_fails(processes, shm, serve):
    cpu = max(os.sched_getaffinity(0))
    server = serve("--only", "driver", "--sender-cpu", cpu)
    assert os.sched_getaffinity(threads(server.process)["sender"]) == {cpu}
    impossible = Server(processes, shm, "--recorder-cpu", 100_000).serve_command()
    assert "cannot pin the recorder thread" in processes.run(impossible, 1).stderr


def test_the_driver_asks_for_short_slices_and_keeps_its_nice_value(serve):
    server = serve("--threading-mode", "SHARED", prefix=["nice", "-n", "3"])
    ids = threads(server.process)

    def slice_ns(name):
        found = re.search(r"se\.slice\s+:\s+(\d+)", Path(f"/proc/{ids[name]}/sched").read_text())
        return found and int(found[1])

    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 12):
        pytest.skip("the kernel gives no short slices")
    wait_for(lambda: slice_ns("driver") == 100_000, "the short slice")
    assert slice_ns("recorder") > 100_000
    assert os.getpriority(os.PRIO_PROCESS, ids["driver"]) == min(os.nice(0) + 3, 19)


def test_a_setting_that_others_cancel_is_warned_about(serve):
    flags = "--threading-mode SHARED --receiver-cpu 0 --shared-idle-args 1-2-1us-1ms"
    server = serve(*flags.split(), "--sync-level", 1, env={"LONGERON_SYNC": "never"})
    log = server.process.stderr
    assert "the receiver is not pinned" in log
    assert '"1-2-1us-1ms" are ignored' in log
    assert "LONGERON_SYNC (environment) is ignored" in log
    assert "(sync always)" in log


def test_an_unknown_authenticator_stops_the_start(processes, shm):
    settings = {"aeron.archive.authenticator.supplier": "com.example.Kerberos"}
    result = processes.run(Server(processes, shm, settings=settings).serve_command(), None)
    assert result.returncode in (1, 2)
    assert "com.example.Kerberos" in result.stderr


def internet_sockets(pid):
    """The lines of the kernel's TCP and UDP tables that the process holds."""
    held = {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [Path(f"/proc/{pid}/net/{name}") for name in ("udp", "udp6", "tcp", "tcp6")]
    lines = [line for table in tables if table.exists() for line in table.read_text().splitlines()]
    return [line for line in lines if f"socket:[{line.split()[9]}]" in held]


def test_no_port_is_open_unless_a_control_channel_is_set(serve):
    listening, default = serve(), serve(settings={"aeron.archive.control.channel": None})
    assert len(internet_sockets(listening.process.pid)) == 1
    assert internet_sockets(default.process.pid) == []
    assert "control on aeron:ipc" in default.process.stderr
    assert default.json("list") == []


@pytest.mark.parametrize("command", [["list", "--archive"], ["replicate", 0, "--source"]])
def test_asking_a_server_that_does_not_listen_names_the_setting(serve, command):
    server = serve(settings={"aeron.archive.control.channel": None})
    result = server.run(*command, server.control_endpoint, "--timeout", "1s", status=1)
    assert "--control-channel (aeron.archive.control.channel)" in result.stderr


def test_listening_beyond_loopback_without_authentication_warns(serve):
    isolated = ["unshare", "--user", "--map-root-user", "--net"]
    if os.system(" ".join([*isolated, "true"])) != 0:
        pytest.skip("network namespaces are not allowed here")
    channel = f"aeron:udp?endpoint=0.0.0.0:{free_port()}"
    server = serve("--control-channel", channel, prefix=isolated)
    (warning,) = [line for line in server.process.stderr.splitlines() if "warning" in line]
    assert "authentication" in warning


def test_stat_shows_a_stream_from_publisher_to_readers(server):
    channel = udp_channel("alias=\x1b[2J")
    reader = server.spawn("sub", channel, 7)
    wait_for(lambda: any("alias" in c["label"] for c in server.counters()), "the subscription")
    writer = server.spawn("pub", channel, 7, "--record")
    writer.write(numbered_lines(10))
    reader.wait_for_output("message 9")

    def settled():
        stat = server.json("stat")
        return stat if [r["durable_position"] for r in stat["recordings"]] == [640] else None

    stat = wait_for(settled, "the durable position")
    assert (stat["driver"], stat["running"], stat["pid"]) == ("longeron", True, server.process.pid)
    streams = {s["kind"]: s for s in stat["streams"] if s["stream_id"] == 7}
    assert streams["publication"]["sent_position"] == streams["image"]["position"] == 640
    assert streams["image"]["channel"] == channel
    (subscriber,) = streams["image"]["subscribers"]
    names = {client["id"]: (client["name"], client["pid"]) for client in stat["clients"]}
    assert names[subscriber["client_id"]] == ("longeron sub", reader.pid)
    assert stat["recordings"][0]["session_id"] == recordings(server, 7)[0]["session_id"]

    summary = server.run("stat").stdout
    assert f'"longeron sub" (process {reader.pid})' in summary
    assert "Bytes sent" in summary
    counters = server.run("stat", "--counters").stdout
    assert "rec-pos: 0 " in counters
    assert "\x1b" not in summary + counters


def directories_of(text):
    return [Path(line.split()[-1]) for line in text.splitlines() if " in /" in line]


def test_the_demo_shows_each_step_and_cleans_up(processes, scratch):
    demo = processes.run(longeron("demo", "--count", 100_000), env={"TMPDIR": scratch})
    assert [line[0] for line in demo.stdout.splitlines() if line[1:2] == "."] == list("1234567")
    assert "All 100,000 ticks match" in demo.stdout
    assert demo.stderr == ""
    assert [path.exists() for path in directories_of(demo.stdout)] == [False, False]


def test_the_demo_shows_progress_and_cleans_up_after_ctrl_c(processes, scratch):
    command = longeron("demo", "--count", 1_000_000_000)
    with Terminal(processes, command, "stderr", env={"TMPDIR": scratch}) as demo:
        demo.await_text("million a second")
        demo.process.signal(signal.SIGINT)
        demo.process.wait(-signal.SIGINT)
    assert [path.exists() for path in directories_of(demo.process.stdout)] == [False, False]


def test_a_server_whose_driver_directory_is_deleted_ends(server):
    shutil.rmtree(server.dir)
    server.process.wait(1)
    assert str(server.dir) in server.process.stderr.splitlines()[-1]
    server.start().run("pub", "aeron:ipc", 1, "--record", input="again\n")


@pytest.mark.parametrize(
    "settings",
    [
        {"aeron.mtu.length": "16k"},
        {"aeron.mtu.length": "16k", "aeron.ipc.mtu.length": "16k"},
        {"aeron.mtu.length": 64, "aeron.ipc.mtu.length": 64},
        {"aeron.mtu.length": "32k", "aeron.term.buffer.length": "64k"},
        {"aeron.file.page.size": "2m", "aeron.term.buffer.sparse.file": "true"},
        {"aeron.archive.control.term.buffer.length": "64k", "aeron.mtu.length": "60k"},
    ],
    ids=lambda settings: ",".join(f"{name}={value}" for name, value in settings.items()),
)
def test_settings_that_it_accepts_work_with_our_own_commands(processes, serve, settings):
    server = serve(settings=settings)
    for recording, channel in enumerate(["aeron:ipc", udp_channel()]):
        server.run("pub", channel, 1, "--record", input="kept\n")
        for way in [], ["--archive", server.control_channel]:
            assert server.run("replay", recording, *way).stdout == "kept\n"


def test_the_debug_log_follows_commands_requests_and_streams(serve):
    server = serve("--log-level", "debug")
    server.run("pub", udp_channel() + "|alias=\x1b[31m", 7, "--record", input="one\n")
    server.process.wait_for_output("is lingering")
    log = server.process.stderr
    for words in "publication", "StartRecording", "is active", "is draining":
        assert words.lower() in log.lower()
    assert "\x1b" not in log
