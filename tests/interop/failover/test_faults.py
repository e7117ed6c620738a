"""In Jepsen's manner: a pair is struck by seeded faults, and must keep all that it confirmed.

LONGERON_SOAK_FAILOVERS and LONGERON_SOAK_SEED choose a longer run, or another. A seed decides the
faults, but not how real processes race.
"""

import json
import os
import shutil

import pytest

from harness import BUILD_DIR, Processes
from harness.hosts import Network
from harness.pair import await_same_catalog, follow
from interop.failover import history
from interop.failover.deployment import Deployment
from interop.failover.nemesis import Nemesis

FAILOVERS = int(os.environ.get("LONGERON_SOAK_FAILOVERS", "4"))
SEED = int(os.environ.get("LONGERON_SOAK_SEED", "1"))
JOURNAL_LINES_SHOWN = 150


def start(deployment):
    first, second = deployment.pair
    if not deployment.etcd:
        follow(second.server, first.server)
    first.start(), second.start()
    deployment.start_clients()


def check_confirmations(deployment):
    """These need no end of the run, so they come first where the pair never converges."""
    messages = deployment.messages()
    confirmed = [message for message in messages if message.confirmed]
    history.check_no_rivals(confirmed)
    history.check_fencing(confirmed, deployment.pair)
    return messages, confirmed


def converge(deployment, primary):
    """Returns what both directories hold in the end."""
    standby = deployment.other(primary)
    deployment.stop_publishers()
    deployment.wait_for(
        lambda: all(entry["state"] == "stopped" for entry in primary.server.json("list")),
        "the recordings to stop",
    )
    await_same_catalog(primary.server, standby.server)
    for reader in deployment.readers.values():
        reader.stop()
    standby.stop(), primary.stop()

    for member in primary, standby:
        deployment.offline(member, "verify")
    for report in "list", "gaps":
        first, second = (
            deployment.offline(m, report, "--json", status=None) for m in (primary, standby)
        )
        assert json.loads(first.stdout) == json.loads(second.stdout), report
    first, second = (deployment.archived(member) for member in (primary, standby))
    differing = set(first.splitlines()) ^ set(second.splitlines())
    is_same = first == second
    assert is_same, f"the directories differ in {len(differing)} lines: {sorted(differing)[:4]}"
    return history.delivered(first)


def run(deployment, nemesis):
    start(deployment)
    try:
        while nemesis.failovers() < FAILOVERS:
            assert nemesis.rounds < 10 + 4 * FAILOVERS, "the faults cause too few failovers"
            nemesis.play_round()
        primary = nemesis.await_whole()
    except AssertionError:
        check_confirmations(deployment)
        raise
    kept = converge(deployment, primary)
    messages, confirmed = check_confirmations(deployment)
    history.check_kept([(m.recording, m.end, m.text) for m in confirmed], kept, "confirmed")
    history.check_genuine(kept, messages, "the archive")
    reads = {name: history.delivered(r.stdout) for name, r in deployment.readers.items()}
    for name, read in reads.items():
        assert read, f"the reader {name} has read nothing"
        history.check_genuine(read, messages, f"the reader {name}", deployment.readers[name].stderr)
        if name.endswith("replicated"):
            history.check_kept(read, kept, f"read by {name}")
    return {
        "rounds": nemesis.rounds,
        "failovers": nemesis.failovers(),
        "longest failover, in seconds": round(max(nemesis.delays, default=0), 2),
        "published": len(messages),
        "confirmed": len(confirmed),
        "kept": len(kept),
        "read": {name: len(read) for name, read in reads.items()},
        "tails set aside": sum(member.log.count("set aside") for member in deployment.pair),
        "faults": dict(nemesis.struck.most_common()),
    }


def explain(deployment, mode):
    """Keeps the journal, the directories and the clients' output."""
    kept = BUILD_DIR / f"failover-{mode}-{SEED}"
    shutil.rmtree(kept, ignore_errors=True)
    shutil.copytree(deployment.processes.directory, kept)
    (kept / "journal").write_text("\n".join(deployment.journal) + "\n")
    print(*deployment.journal[-JOURNAL_LINES_SHOWN:], sep="\n")
    print(f"LONGERON_SOAK_SEED={SEED} LONGERON_SOAK_FAILOVERS={FAILOVERS} fails. See {kept}.")


@pytest.mark.parametrize("mode", ["etcd", "by-hand"])
def test_nothing_that_was_confirmed_is_lost(scratch, shm, mode):
    deployment = None
    try:
        with Network() as network, Processes(scratch) as processes:
            deployment = Deployment(network, processes, shm, uses_etcd=mode == "etcd")
            counts = run(deployment, Nemesis(deployment, SEED))
    except AssertionError:
        if deployment:
            explain(deployment, mode)
        raise
    print(f"{mode}, seed {SEED}: {json.dumps(counts, indent=2)}")
