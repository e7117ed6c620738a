"""Strikes a deployment with seeded faults, round after round, and plays its operator.

Each round has one fault that should depose the primary, and up to three others that overlap it.
Most rounds begin with a whole pair, and the rest with whatever the last one has left.
"""

import itertools
import random
import signal
import time
from collections import Counter
from functools import partial

from harness.pair import follow
from interop.failover.deployment import LEASE
from interop.failover.member import Lines, is_whole


class Nemesis:
    """A fault is a generator: it strikes, yields, and then mends what it did."""

    def __init__(self, deployment, seed):
        self.deployment, self.seed = deployment, seed
        self.cuts = Counter()
        self.struck = Counter()
        self.delays = []  # From a fault that struck alone until there was a new primary.
        self.rounds = 0
        self.deck = []

    # ---- What it sees ----

    def reigns(self):
        """Who has been the primary, by epoch."""
        roles = ((role, member) for member in self.deployment.pair for role in member.roles)
        primaries = {role.epoch: member for role, member in roles if role.is_primary}
        return [primaries[epoch] for epoch in sorted(primaries)]

    def failovers(self):
        return sum(a is not b for a, b in itertools.pairwise(self.reigns()))

    def await_whole(self):
        """Returns the primary, once it has also confirmed something new."""
        deployment = self.deployment
        outputs = {}
        for member in deployment.pair:
            outputs[member] = Lines(deployment.publishers[f"{member.name}-waiting"].stdout_path)
            outputs[member].offset = outputs[member].path.stat().st_size

        def confirming():
            if any("cannot reach etcd" in member.role.problem for member in deployment.pair):
                return None  # Until it has, it rightly refuses to be promoted.
            for member in deployment.pair:
                lines = outputs[member].new()
                if is_whole(member, deployment.other(member)) and "confirmed" in "".join(lines):
                    return member
            return None

        return deployment.wait_for(confirming, "one primary, which confirms with its standby")

    # ---- Faults ----

    def kill(self, member):
        member.kill()
        yield
        member.launch()

    def stop(self, member):
        member.stop()
        yield
        member.launch()

    def pause(self, member):
        member.pause()
        yield
        member.resume()

    def bounce(self, member):
        member.kill()
        member.launch()
        yield

    def destroy(self, member):
        """The machine is lost. If the other could not take over, its disk is recovered."""
        member.kill()
        yield
        heir = self.deployment.other(member)
        if self.reigns()[-1] is heir and not member.is_up:
            self.deployment.note("nemesis", f"{member.name} is replaced by an empty machine")
            self.deployment.wipe(member)
            self.struck["wipe"] += 1
            if not self.deployment.etcd:
                follow(member.server, heir.server)
        member.launch()

    def cut(self, *ways):
        """Each way is two hosts' names."""
        hosts = self.deployment.hosts
        for change in self.cuts.update, self.cuts.subtract:
            change(ways)
            self.deployment.network.cut(*((hosts[a], hosts[b]) for a, b in +self.cuts))
            yield

    def isolate(self, name, *others):
        return self.cut(*((name, other) for other in others), *((other, name) for other in others))

    def lose_datagrams(self):
        self.deployment.network.impair(0.05, 0.02, 0.05, self.chance.randrange(1 << 30))
        yield
        self.deployment.network.impair()

    def step_clock(self, member):
        seconds = self.chance.choice([-1, 1]) * self.chance.choice([0.5, 3, 20, 3600])
        self.deployment.note("nemesis", f"the clock of {member.name} is out by {seconds} s")
        self.deployment.clocks[member.name].put_out_by(seconds)
        yield
        if self.chance.random() < 0.5:
            self.deployment.clocks[member.name].put_out_by(0)

    def pause_etcd(self):
        self.deployment.etcd.members[0].signal(signal.SIGSTOP)
        yield
        self.deployment.etcd.members[0].signal(signal.SIGCONT)

    def kill_etcd(self):
        self.deployment.etcd.kill()
        yield
        self.deployment.etcd.start()

    def hand_over(self, standby):
        self.promote(standby)
        yield

    def mislead_spare(self, old, new):
        """The primary is cut off and deposed. A spare that has met the new one is then restarted
        with settings that name the old one, which only the epoch keeps from confirming again."""
        deployment, spare = self.deployment, self.deployment.spare
        cut = self.isolate(old.name, new.name)
        next(cut)
        if self.promote(new, "--yes"):
            deployment.wipe(spare)
            for primary, words in (new, ["it is the standby"]), (old, ["taken over", "caught up"]):
                spare.kill()
                follow(spare.server, primary.server)
                spare.launch()
                deployment.wait_for(partial(spare.has_said, *words), f"the spare to say {words}")
        yield
        spare.kill()
        next(cut)

    # ---- The operator ----

    def promote(self, member, *flags):
        if not member.is_up or member.is_paused:
            return False
        done = member.start().server.run("promote", *flags, status=None)
        self.deployment.collect()
        said = " ".join((done.stdout + done.stderr).split())
        self.deployment.note("operator", f"promote {' '.join(flags)} on {member.name}: {said}")
        return done.returncode == 0

    # ---- Rounds ----

    def deposing_faults(self, primary, standby):
        p, s = primary.name, standby.name
        faults = {
            "kill the primary": partial(self.kill, primary),
            "pause the primary": partial(self.pause, primary),
            "stop the primary": partial(self.stop, primary),
            "destroy the primary": partial(self.destroy, primary),
            "isolate the primary": partial(self.isolate, p, s, "etcd"),
            "hand over": partial(self.hand_over, standby),
        }
        arbiter = "etcd" if self.deployment.etcd else s
        role = "etcd" if self.deployment.etcd else "the standby"
        return faults | {
            f"cut the primary to {role}": partial(self.cut, (p, arbiter)),
            f"cut {role} to the primary": partial(self.cut, (arbiter, p)),
            **(
                {"part the primary and etcd": partial(self.isolate, p, "etcd")}
                if self.deployment.etcd
                else {"mislead a spare": partial(self.mislead_spare, primary, standby)}
            ),
        }

    def other_faults(self, primary, standby):
        names = {"the primary": primary.name, "the standby": standby.name, "etcd": "etcd"}
        faults = {
            f"cut {a} to {b}": partial(self.cut, (names[a], names[b]))
            for a, b in itertools.permutations(names, 2)
        }
        faults |= {
            "part the primary and the standby": partial(self.isolate, primary.name, standby.name),
            "part the standby and etcd": partial(self.isolate, standby.name, "etcd"),
            "kill the standby": partial(self.kill, standby),
            "pause the standby": partial(self.pause, standby),
            "restart the standby": partial(self.bounce, standby),
            "step the primary's clock": partial(self.step_clock, primary),
            "step the standby's clock": partial(self.step_clock, standby),
            "lose datagrams": self.lose_datagrams,
        }
        if self.deployment.etcd:
            faults |= {"pause etcd": self.pause_etcd, "kill etcd": self.kill_etcd}
        return faults

    def choose(self, primary, standby, is_whole):
        """The deposing faults come in turn, in an order that the seed decides."""
        deposing, others = (
            self.deposing_faults(primary, standby),
            self.other_faults(primary, standby),
        )
        if not self.deck:
            self.deck = self.chance.sample(list(deposing), len(deposing))
            self.deck.sort(key=lambda name: name == "mislead a spare")
        name = self.deck.pop()
        if name == "mislead a spare":
            return {name: deposing[name]} if is_whole else {"hand over": deposing["hand over"]}
        chosen = [(name, deposing[name])]
        chosen += self.chance.sample(list(others.items()), self.chance.choice([0, 0, 1, 1, 2, 3]))
        self.chance.shuffle(chosen)
        return dict(chosen)

    def linger(self, longest):
        self.deployment.go_on(self.chance.uniform(0, longest))

    def await_failover(self, standby, must_come):
        deployment, began = self.deployment, time.monotonic()

        def has_come():
            return self.reigns()[-1] is standby

        if not deployment.etcd and not has_come():
            self.promote(standby, "--yes")
        if must_come:
            deployment.wait_for(has_come, f"{standby.name} to take over")
            self.delays.append(time.monotonic() - began)
        elif deployment.etcd:
            deployment.go_on(LEASE + 1, until=has_come)

    def play_round(self):
        deployment = self.deployment
        # One for each round, so that a round's choices do not hang on how earlier ones turned out.
        self.chance = random.Random(f"{self.seed}/{self.rounds}")
        begins_whole = self.chance.random() < 0.7 or self.rounds == 0
        primary = self.await_whole() if begins_whole else self.reigns()[-1]
        standby = deployment.other(primary)
        self.rounds += 1
        self.linger(0.5)
        faults = self.choose(primary, standby, begins_whole)
        must_fail_over = begins_whole and len(faults) == 1 and is_whole(primary, standby)
        deployment.note("nemesis", f"ROUND {self.rounds}, with {primary.name} as the primary")

        running = []
        for name, fault in faults.items():
            if running:
                self.linger(0.4)
            deployment.note("nemesis", name)
            self.struck[name] += 1
            running.append((name, fault()))
            next(running[-1][1])
        self.await_failover(standby, must_fail_over)
        self.linger(0.8)  # Both servers may hold themselves to be the primary now.
        for name, fault in self.chance.sample(running, len(running)):
            deployment.note("nemesis", f"end of: {name}")
            next(fault, None)
            self.linger(0.3)
