"""What `pub --record` says when it cannot simply record everything."""

from system.cli.support import IPC, await_recorded


def test_a_shared_session_has_one_recording_publisher(shared, stream):
    first = shared.spawn("pub", IPC, stream, "--record", "--concurrent")
    first.write("one\n")
    await_recorded(shared, stream, 64)
    second = shared.run("pub", IPC, stream, "--record", "--concurrent", input="no\n", status=1)
    assert "another publisher of this shared session" in second.stderr
    assert "`longeron record`" in second.stderr

    first.write("two\n")
    first.close_input()
    first.wait()
    assert shared.run("replay", await_recorded(shared, stream, 128)["id"]).stdout == "one\ntwo\n"
