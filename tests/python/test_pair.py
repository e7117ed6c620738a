"""A pair from Python: roles, promotion, backups, the replicated level and view, and followers."""

import pyarrow
import pytest

import longeron
from harness.pair import start_standby

SETTINGS = {"aeron.image.liveness.timeout": "1s"}


def payloads(table):
    return pyarrow.table(table)["payload"].to_pylist()


def take(follower, count):
    return [follower.poll(30).payload for _ in range(count)]


def publish(archive, stream, *messages, **level):
    with archive.publish("aeron:ipc", stream, record=True) as publication:
        for message in messages:
            publication.send(message)
        publication.wait(**level)


def test_the_level_the_view_a_backup_and_a_handover(serve, scratch):
    a = serve()
    primary = longeron.open(dir=a.dir)
    with pytest.raises(longeron.NoStandbyError, match="has no standby"):
        publish(primary, 1, b"one", replicated=True)
    b = start_standby(serve, a)
    standby = longeron.open(dir=b.dir)
    publish(primary, 1, b"two", replicated=True)
    with pytest.raises(longeron.NotPrimaryError, match=str(a.control_port)):
        publish(standby, 1, b"refused")
    both = longeron.open(f"{b.control_endpoint},{a.control_endpoint}")
    role = both.role()
    assert (role.server, role.role, role.epoch) == (a.control_channel, "primary", 1)
    assert (role.connected, role.problem, standby.role().role) == (True, None, "standby")

    b.stop()
    with pytest.raises(longeron.TimedOutError, match="not yet replicated"):
        publish(primary, 1, b"three", replicated=True, timeout=0.1)
    assert payloads(primary.read(1, replicated=True)) == [b"one", b"two"]
    assert primary.backup(scratch / "backup").recordings == 3
    files = longeron.open(scratch / "backup")
    assert payloads(files.read(1)) == [b"one", b"two", b"three"]
    with pytest.raises(longeron.ArgumentError, match="only a server"):
        files.read(1, replicated=True)

    b.start()
    with pytest.raises(longeron.ArgumentError, match="the one server"):
        both.promote()
    assert standby.promote() == longeron.Promotion(epoch=2, promoted=True, handed_over=True)
    assert both.role().server == b.control_channel


def test_followers_find_the_new_primary_and_those_ahead_of_it_are_told(serve):
    a = serve(settings=SETTINGS)
    b = start_standby(serve, a, settings=SETTINGS)
    host = serve("--only", "driver", settings=SETTINGS)
    both = longeron.open(f"{a.control_endpoint},{b.control_endpoint}", dir=host.dir, timeout=1)
    with both, longeron.open(dir=a.dir).publish("aeron:ipc", 1, record=True) as publication:
        # One stream takes a catch-up subscription, and several a merged reader.
        careful = [both.follow(streams, replicated=True) for streams in (1, [1, 2])]
        eager = both.follow([1, 2])
        publication.send(b"kept")
        publication.wait(replicated=True)
        assert [take(each, 1) for each in (*careful, eager)] == [[b"kept"]] * 3
        b.stop()
        publication.send(b"lost")
        publication.close()
        publish(longeron.open(dir=a.dir), 1, b"lost too")
        assert take(eager, 2) == [b"lost", b"lost too"]
        assert [each.poll(0.1) for each in careful] == [None, None]

        a.kill()
        new = longeron.open(dir=b.start().dir)
        assert not new.promote(without_handover=True).handed_over
        start_standby(serve, b)
        publish(new, 1, b"new")
        with pytest.warns(longeron.GapWarning, match="did not get it"):
            assert [take(each, 1) for each in careful] == [[b"new"]] * 2
        with pytest.raises(longeron.PurgedError, match="ahead of a failover"):
            eager.poll(30)
