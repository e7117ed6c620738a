"""Stock Aeron Cluster with Longeron as each node's driver and archive: examples/cluster, as is."""

import re

from harness import LONGERON, REPOSITORY, free_port, stock


def state(entries):
    """What Ledger.java holds once Teller.java has posted that many entries."""
    value = 0
    for number in range(1, entries + 1):
        value = (value * 31 + number * number) % 2**64
    return f"{entries} entries, hash {value:016x}"


def test_three_nodes_outlive_their_leader_and_it_catches_up(processes, scratch):
    env = {
        "LONGERON": LONGERON,
        "AERON_JAR": stock.jar(),
        "PORTS": " ".join(str(free_port()) for _ in range(15)),
        "TMPDIR": scratch,
    }
    output = processes.run([REPOSITORY / "examples/cluster/run.sh"], env=env, timeout=400).stdout

    before, victim, rest = re.split(r"== Killing node (\d)", output)
    without, after = rest.split("== Restarting")
    for node in "012":
        assert f"Node {node} took a snapshot: {state(1000)}" in before
        assert f"Node {node} reached: {state(2000)}" in before
        assert (f"Node {node} reached: {state(9000)}" in without) == (node != victim)
        assert f"Node {node} reached: {state(10000)}" in after
    assert f"Node {victim} loaded a snapshot: {state(1000)}" in after
    assert list(scratch.iterdir()) == []
