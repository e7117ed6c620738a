"""What `open` takes, and what an archive outlasts."""

import multiprocessing
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow
import pytest

import longeron
from harness import free_port, wait_for
from harness import longeron as command
from python.support import IPC, numbered, payloads, record, start_program

MESSAGES = numbered(100)


@pytest.fixture(scope="module")
def recorded(module_serve):
    server = module_serve()
    record(server, 1, MESSAGES)
    return server


def test_a_tiers_url_is_read_and_not_followed(serve, scratch, monkeypatch):
    (scratch / "bucket").mkdir()
    server = serve("--tier", f"file://{scratch}/bucket", "--tier-after", "0")
    record(server, 1, MESSAGES)
    wait_for(lambda: not list(server.archive_dir.glob("*.rec*")), "the upload")
    monkeypatch.chdir(scratch)
    archive = longeron.open("file://bucket")
    monkeypatch.chdir("/")

    assert payloads(archive.read(1, since="1 hour ago")) == MESSAGES
    assert payloads(longeron.open(server.archive_dir).read(1)) == MESSAGES
    assert archive.backup(scratch / "backup").recordings == len(archive.recordings()) == 1
    with pytest.raises(longeron.ArgumentError, match="follow its server"):
        archive.follow(1)
    with pytest.raises(longeron.ArgumentError, match="needs a directory"):
        archive.backup(f"file://{scratch}/other")
    with pytest.raises(longeron.NoArchiveError, match="holds no archive"):
        longeron.open(f"file://{scratch}/backup")


def test_every_way_to_name_an_archive_reads_the_same(recorded, monkeypatch):
    monkeypatch.chdir(recorded.archive_dir.parent)
    monkeypatch.setenv("AERON_DIR", str(recorded.dir))
    archives = [
        longeron.open("archive"),
        longeron.open(recorded.archive_dir),
        longeron.open(),
        longeron.open(dir=recorded.dir),
        longeron.open(recorded.control_endpoint),
        longeron.open(recorded.control_channel, dir=recorded.dir),
    ]
    monkeypatch.chdir("/")

    tables = [pyarrow.table(archive.read(1)) for archive in archives]

    assert tables[0]["payload"].to_pylist() == MESSAGES
    assert all(table == tables[0] for table in tables)
    assert all(archive.recordings() == archives[0].recordings() for archive in archives)


def test_recordings_are_those_that_the_command_lists(recorded):
    (listed,) = recorded.json("list")
    archive = longeron.open(recorded.archive_dir)

    (recording,) = archive.recordings()

    same = ["stream_id", "session_id", "channel", "source", "stop_position", "recorded_position"]
    assert [getattr(recording, name) for name in same] == [listed[name] for name in same]
    assert recording.stop_time.isoformat(timespec="milliseconds")[:23] == listed["stop_time"][:23]
    assert archive.recordings([1, 2]) == [recording]
    assert archive.recordings(2) == archive.recordings([2, 3]) == []
    assert payloads(archive.read(recordings=recording)) == MESSAGES


def test_what_is_no_archive_is_refused_with_the_remedy(recorded, scratch, monkeypatch):
    monkeypatch.chdir(scratch)
    (scratch / "host:1").mkdir()

    with pytest.raises(FileNotFoundError, match="missing is not a directory.*HOST:PORT"):
        longeron.open("missing")
    with pytest.raises(longeron.NoArchiveError, match=re.escape(str(scratch))):
        longeron.open(scratch)
    with pytest.raises(longeron.NoArchiveError, match="give it as dir="):
        longeron.open(recorded.dir)
    with pytest.raises(longeron.ArgumentError, match='write "./host:1" or "aeron:udp'):
        longeron.open("host:1")
    with pytest.raises(longeron.ArgumentError, match="takes no dir, credentials"):
        longeron.open(recorded.archive_dir, credentials="ann:secret")
    with pytest.raises(longeron.DisconnectedError, match="no-driver"):
        longeron.open()
    with pytest.raises(longeron.DisconnectedError, match=str(port := free_port())):
        longeron.open(f"localhost:{port}", timeout=0.2)


def test_credentials_are_given_or_found_and_never_shown(serve, processes, scratch, monkeypatch):
    add = command("add-user", "ann", "--role", "read", "--credentials-file", scratch / "users")
    processes.run(add, input="sesame\n")
    server = serve("--credentials-file", scratch / "users")

    with pytest.raises(longeron.AccessError, match="give credentials="):
        longeron.open(server.control_endpoint)
    with pytest.raises(PermissionError):
        longeron.open(server.control_endpoint, credentials="ann:wrong")
    archive = longeron.open(server.control_endpoint, credentials="ann:sesame\r\n")
    assert archive.recordings() == []
    assert "sesame" not in repr(vars(archive))
    monkeypatch.setenv("LONGERON_LOGIN", "ann:sesame")
    with pytest.raises(longeron.AccessError, match="record"):
        longeron.open(dir=server.dir).publish(IPC, 1, record=True)


def test_an_archive_and_its_tables_outlast_a_restart(server):
    record(server, 1, MESSAGES)
    archives = [longeron.open(dir=server.dir), longeron.open(server.control_endpoint)]
    tables = [archive.read(1) for archive in archives]

    server.kill()
    with pytest.raises(longeron.DisconnectedError):
        archives[0].recordings()
    server.start()

    assert [payloads(table) for table in tables] == [MESSAGES] * 2
    assert [len(archive.recordings()) for archive in archives] == [1, 1]


def test_a_remote_archive_outlasts_the_loss_of_its_drivers_directory(recorded):
    table = longeron.open(recorded.control_endpoint).read(1)

    shutil.rmtree(longeron._driver.directory())

    assert payloads(table) == MESSAGES


def test_a_closed_archive_refuses_calls_and_its_tables_go_on(recorded):
    with longeron.open(dir=recorded.dir) as archive:
        table = archive.read(1)

    assert payloads(table) == MESSAGES
    with pytest.raises(longeron.ArgumentError, match="closed"):
        archive.read(1)


@pytest.mark.parametrize("where", ["archive_dir", "control_endpoint"])
def test_threads_share_an_archive_and_a_table(recorded, where):
    archive = longeron.open(getattr(recorded, where))
    table = archive.read(1)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: (payloads(table), len(archive.recordings())), range(8)))

    assert results == [(MESSAGES, 1)] * 8


def test_a_forked_child_connects_afresh_and_leaves_its_parents_handles(server):
    record(server, 1, MESSAGES)
    remote = longeron.open(server.control_endpoint)
    stream = pyarrow.RecordBatchReader.from_stream(remote.read(1))
    publication = longeron.open(dir=server.dir).publish(IPC, 2, record=True)

    def child():
        assert payloads(remote.read(1)) == MESSAGES
        with pytest.raises(OSError, match="before the process forked"):
            stream.read_all()
        with pytest.raises(longeron.Error, match="before the process forked"):
            publication.send(b"from the child")
        publication.close()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()

    assert process.exitcode == 0
    assert len(stream.read_all()) == len(MESSAGES)
    publication.send(b"from the parent")
    publication.close()
    assert payloads(remote.read(2)) == [b"from the parent"]


def test_a_programs_own_driver_is_removed_at_exit_or_by_the_next(recorded, processes):
    def start():
        code = """
            import longeron, sys
            longeron.open(sys.argv[1])
            print(longeron._driver.directory().decode())
            sys.stdin.read()
        """
        program = start_program(processes, code, recorded.control_endpoint)
        return program, Path(program.wait_for_output(r"^(/dev/shm/\S+)\n")[1])

    killed, leftover = start()
    living, directory = start()
    assert leftover.exists()
    killed.kill()
    start()[0].close_input()
    wait_for(lambda: not leftover.exists())
    assert directory.exists()

    living.close_input()
    living.wait()
    assert not directory.exists()
    assert living.stderr == ""
    processes.started[-1].wait()
