"""What monitors show of a pair that a real etcd elects."""

from harness import wait_for
from harness.etcd import Etcd
from system.monitor.situations import HTTP
from system.monitor.test_pair import await_checks, await_line, await_metrics, kinds, role


def test_the_lease_shows_and_so_does_the_loss_of_etcd(processes, shm, pair):
    etcd = Etcd(processes, shm).start()
    primary, standby = (member.server for member in pair(etcd.url, *HTTP, lease="3s"))
    await_line(primary, "up to date; lease held, can fail over", "stat")
    await_line(standby, "up to date; can take over", "stat")
    await_metrics(primary, pair_lease_held=1, pair_can_fail_over=1)
    wait_for(lambda: kinds(primary) == kinds(standby) == [], "a clean bill of health")

    etcd.kill()
    wait_for(lambda: kinds(primary) == ["etcd", "no-lease"], "the lease to run out")
    assert "etcd" in role(primary)["problem"]
    await_metrics(primary, pair_lease_held=0, pair_can_fail_over=0)
    await_line(standby, "cannot take over", "stat")
    await_checks(primary, 200, 200, 503)  # Its standby still follows it.
    standby.kill()
    await_checks(primary, 200, 503, 503)
    standby.start()
