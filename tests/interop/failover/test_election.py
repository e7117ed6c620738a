"""A real etcd picks the primary of a pair."""

import shutil
import signal
import subprocess

import pytest

from harness import wait_for
from harness.etcd import Etcd
from harness.pair import await_same_catalog, follow
from interop.failover.history import published
from interop.failover.member import PEERS, Flag, await_whole

# Under this lease a loaded machine causes no failover, and none can come from its running out.
LONG = "600s"


def test_two_empty_servers_that_start_at_once_form_a_pair(member, etcd, path):
    a, b = (member(name, etcd.url + path, lease=LONG) for name in "ab")
    a.launch(), b.launch()
    primary, standby = await_whole(a, b)
    primary.publish("one")

    assert standby.messages() == ["one"]
    refusal = standby.publish("two", status=1).stderr
    assert f"use its primary, at {primary.server.control_endpoint}" in refusal
    record, lease = etcd.get(f"{path}/archive"), etcd.get(f"{path}/primary")
    assert record.keys() == {"version", "archive", "blank", "epoch", "holders"}
    assert (record["epoch"], record["blank"], len(record["holders"])) == (1, False, 2)
    address = primary.server.control_endpoint
    assert lease == {"version": 1, "member": record["holders"][0], "epoch": 1, "address": address}


@pytest.mark.parametrize("first", ["old", "empty", "empty, with --standby-of"])
def test_an_archive_with_data_stays_the_primary_whichever_starts_first(member, etcd, path, first):
    old, empty = member("old", None, lease=LONG), member("empty", etcd.url + path, lease=LONG)
    old.start().publish("history", "durable")
    old.stop()
    old.server.settings["longeron.etcd"] = etcd.url + path

    if first == "old":
        old.start().await_lease()
    elif first == "empty":
        empty.start().await_lease()
    else:
        follow(empty.server, old.server)
        empty.start().await_problem("this directory is empty")

    assert await_whole(old.start(), empty.start()) == (old, empty)
    old.publish("news")
    assert empty.messages() == ["history", "news"]


def test_a_second_archive_under_one_path_is_told_so_and_disturbs_nothing(pair, member, etcd, path):
    primary, standby = pair(lease=LONG)
    primary.publish("ours")
    other = member("other", None)
    other.start().publish("theirs", "durable")
    other.stop()
    other.server.settings["longeron.etcd"] = etcd.url + path

    other.start().await_problem("give each pair its own path")
    primary.publish("more")
    assert (standby.messages(), other.messages()) == (["ours", "more"], ["theirs"])


@pytest.mark.parametrize(
    "fail, recover, lease",
    [("kill", "start", "2s"), ("pause", "resume", "2s"), ("stop", "start", LONG)],
)
def test_the_standby_takes_over_and_the_old_primary_returns_as_the_standby(
    pair, fail, recover, lease
):
    old, new = pair(lease=lease)
    old.publish("before")

    getattr(old, fail)()
    new.await_lease()
    new.publish("alone", "durable")
    getattr(old, recover)()

    assert await_whole(old, new) == (new, old)
    new.publish("after")
    assert old.messages() == ["before", "alone", "after"]
    await_same_catalog(new.server, old.server)


def test_a_primary_that_restarts_within_its_lease_goes_on(pair):
    primary, standby = pair(lease=LONG)
    primary.publish("before")
    primary.kill()
    assert await_whole(primary.start(), standby) == (primary, standby)
    primary.publish("after")


def test_when_both_start_again_the_standby_leaves_the_lease_to_the_last_primary(pair):
    primary, standby = pair(lease=LONG)
    standby.stop()
    primary.publish("only-here", "durable")
    primary.stop()

    standby.start()
    wait_for(lambda: standby.role.has(Flag.CAN_FAIL_OVER), "the standby to hear from etcd")
    assert await_whole(primary.start(), standby) == (primary, standby)
    assert standby.messages() == ["only-here"]


def test_when_both_have_died_the_standby_takes_over_alone(pair):
    primary, standby = pair()
    primary.publish("before")
    standby.kill(), primary.kill()
    standby.start().await_lease()
    assert standby.messages() == ["before"]


def test_a_standby_that_may_lack_something_takes_over_only_by_force(pair, member, etcd, path):
    primary, replaced = pair(lease=LONG)
    primary.publish("everywhere")
    replaced.stop()
    third = member("c", etcd.url + path, lease=LONG).start()
    await_whole(primary, third)
    primary.publish("missed")
    third.stop()
    primary.stop()

    replaced.start().await_problem("may lack messages that were confirmed")
    assert "--force" in replaced.server.run("promote", "--yes", status=1).stderr
    assert not replaced.role.is_primary and etcd.get(f"{path}/primary") is None

    replaced.server.run("promote", "--yes", "--force")
    replaced.await_lease()
    assert replaced.messages() == ["everywhere"]


def test_promote_hands_over_with_all_that_was_recorded(pair):
    old, new = pair(lease=LONG)
    expected = []
    for _ in range(2):
        expected.append(old.name)
        old.publish(old.name, "recorded")
        new.server.run("promote")
        assert await_whole(old, new) == (new, old)
        assert new.messages() == old.messages() == expected
        old, new = new, old
    assert "set aside" not in old.log + new.log


def start_publisher(processes, primary):
    """Returns what gives its messages so far. The first has been confirmed."""
    process = processes.start([PEERS / "numbered_peer", primary.server.dir, "p", 1, "wait"])
    process.wait_for_output("confirmed")
    return lambda: published(process, "p")


def test_a_primary_that_wakes_from_a_pause_confirms_nothing_more(pair, processes):
    old, new = pair()
    messages = start_publisher(processes, old)

    old.pause()
    new.await_lease()
    kept = {" ".join(words) for words in zip(*[iter(new.messages())] * 2, strict=True)}
    old.resume()
    await_whole(old, new)

    assert {m.text for m in messages() if m.confirmed} <= kept
    assert any(m.text not in kept for m in messages())


def _has_time_namespaces():
    return subprocess.run(["unshare", "--time", "true"], capture_output=True).returncode == 0


@pytest.mark.parametrize("has_slept", [False, True])
def test_without_etcd_a_primary_records_but_confirms_nothing(pair, processes, shm, has_slept):
    if has_slept and not _has_time_namespaces():
        pytest.skip("time namespaces cannot be made here")
    # As on a host that has been suspended, the time since boot is ahead of the monotonic clock.
    prefix = ["unshare", "--time", "--boottime=3600"] if has_slept else []
    etcd = Etcd(processes, shm).start()
    primary, standby = pair(etcd.url, prefix=prefix)
    primary.publish("before")

    etcd.kill()
    wait_for(lambda: not primary.role.has(Flag.HAS_LEASE), "the lease to run out")
    primary.await_problem("cannot reach etcd")
    primary.publish("durable", "durable")
    waiting = primary.server.spawn(
        "pub", "aeron:ipc", 1, "--record", "--await=replicated", "--timeout=60s", input="late"
    )
    wait_for(lambda: standby.messages() == ["before", "durable", "late"], "the standby's copy")
    assert "replicated" in primary.publish("never", "replicated", "--timeout=1s", status=1).stderr
    assert waiting.running and not standby.role.is_primary

    etcd.start()
    waiting.wait()
    assert await_whole(primary, standby) == (primary, standby)


def test_a_stall_of_etcd_causes_no_failover(pair, processes, shm):
    etcd = Etcd(processes, shm).start()
    primary, standby = pair(etcd.url, lease="3s")
    lease = etcd.call("lease/leases")["leases"][0]["ID"]

    etcd.members[0].signal(signal.SIGSTOP)
    standby.await_problem("cannot reach etcd")
    primary.pause()  # So that the standby is the first to find the lease free.
    etcd.members[0].signal(signal.SIGCONT)
    etcd.call("lease/revoke", ID=lease)
    wait_for(lambda: "etcd" not in standby.role.problem, "the standby to find etcd again")
    primary.resume()

    wait_for(lambda: standby.role.epoch == 2, "the next epoch")
    assert await_whole(primary, standby) == (primary, standby)


def lose_data(etcd):
    etcd.kill()
    shutil.rmtree(etcd.directory / "0")
    etcd.start()


def test_a_pair_outlives_the_loss_of_etcds_data(pair, processes, shm):
    etcd = Etcd(processes, shm).start()
    old, new = pair(etcd.url)
    old.publish("before")
    epoch = old.role.epoch

    lose_data(etcd)
    wait_for(lambda: old.role.epoch > epoch, "a new epoch")
    assert await_whole(old, new) == (old, new)
    old.publish("after")

    old.kill()
    new.await_lease()
    assert new.messages() == ["before", "after"]

    # With no record to say so, the deposed primary learns from the other that it is deposed.
    new.publish("alone", "durable")
    etcd.kill()
    new.kill()
    lose_data(etcd)
    etcd.members[0].signal(signal.SIGSTOP)
    new.start(), old.start()
    wait_for(lambda: old.role.epoch == new.role.epoch, "the old primary to hear of the new")
    new.pause()
    etcd.members[0].signal(signal.SIGCONT)
    old.await_problem("etcd has no key /longeron/archive")
    new.resume()
    assert await_whole(old, new) == (new, old)
    assert old.messages() == ["before", "after", "alone"]


def test_a_pair_goes_on_through_the_death_of_etcds_leader(pair, processes, shm):
    etcd = Etcd(processes, shm, size=3).start()
    leader = etcd.leader()
    urls = sorted(etcd.urls, key=lambda url: url != etcd.urls[leader])
    members = pair(",".join(urls))
    members[0].publish("before")

    etcd.members[leader].kill()
    etcd.call("kv/put", (leader + 1) % 3, key="eA==")  # There is a leader again.
    old, new = await_whole(*members)
    old.kill()
    new.await_lease()
    assert await_whole(old.start(), new) == (new, old)
    new.publish("after")
    assert old.messages() == ["before", "after"]
