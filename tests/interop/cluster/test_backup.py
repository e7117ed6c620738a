"""Stock Cluster Backup between two Longerons, and a cluster that is restored from the backup."""

from pathlib import Path

from harness import REPOSITORY, free_port, stock, wait_for
from interop.cluster.test_cluster import state

EXAMPLE = REPOSITORY / "examples/cluster"
PATIENCE = 30
COMMIT_POSITION = 203


class Site:
    """A Longeron and a cluster directory, for a cluster of one member or for a backup."""

    def __init__(self, serve, directory):
        self.server = serve("--config", EXAMPLE / "cluster.properties")
        self.directory = directory
        self.ingress, self.consensus, *others = (f"localhost:{free_port()}" for _ in range(4))
        endpoints = [self.ingress, self.consensus, *others, self.server.control_endpoint]
        self.properties = {
            "aeron.dir": self.server.dir,
            "aeron.cluster.dir": directory,
            "aeron.cluster.member.id": 0,
            "aeron.cluster.members": ",".join(["0", *endpoints]),
            "aeron.cluster.ingress.endpoints": f"0={self.ingress}",
            "aeron.cluster.tool.timeout": "30s",
        }

    def start(self, main, *arguments, properties=None):
        classes = [stock.compile_java(EXAMPLE, Path(__file__).parent)]
        properties = {**self.properties, **(properties or {})}
        command = stock.java(main, *arguments, properties=properties, classes=classes)
        return self.server.processes.start(command)

    def start_node(self):
        self.node = self.start("Node", EXAMPLE / "cluster.properties")
        self.node.wait_for_output("role: LEADER", PATIENCE)

    def post_up_to(self, entries):
        egress = {"aeron.cluster.egress.channel": "aeron:udp?endpoint=localhost:0"}
        teller = self.start("Teller", entries, EXAMPLE / "cluster.properties", properties=egress)
        teller.wait(timeout=PATIENCE)
        self.node.wait_for_output(f"reached: {state(entries)}")

    def take_snapshot(self):
        self.start("io.aeron.cluster.ClusterTool", self.directory, "snapshot").wait()


def test_a_cluster_is_restored_from_its_backup(serve, scratch):
    cluster, standby = (Site(serve, scratch / name) for name in ("cluster", "backup"))
    cluster.start_node()
    cluster.post_up_to(1000)
    cluster.take_snapshot()

    own = (f"localhost:{free_port()}" for _ in range(2))
    backup = standby.start("Backup", cluster.consensus, *own)
    backup.wait_for_output("snapshots: 2", PATIENCE)
    cluster.post_up_to(2000)
    cluster.take_snapshot()
    wait_for(lambda: backup.stdout.count("snapshots: 2") == 2, "the second snapshot", PATIENCE)
    cluster.post_up_to(3000)

    def has_caught_up():
        [committed] = cluster.server.counters(COMMIT_POSITION)
        return f"log: {committed['value']}\n" in backup.stdout

    wait_for(has_caught_up, "the backup to catch up")
    backup.close_input()
    backup.wait()
    assert "failure" not in backup.stdout
    cluster.node.kill()
    cluster.server.kill()

    (standby.directory / "cluster-mark.dat").unlink()  # It says that this is a backup's directory.
    standby.start_node()
    standby.node.wait_for_output(f"reached: {state(3000)}")
    assert f"loaded a snapshot: {state(2000)}" in standby.node.stdout
    standby.post_up_to(4000)
    standby.node.kill()
