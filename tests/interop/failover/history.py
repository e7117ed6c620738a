"""What publishers and readers were told, and the promises that it has to keep."""

import itertools
import json
import math
import re
from dataclasses import dataclass


@dataclass
class Message:
    publisher: str
    number: int
    recording: int | None
    start: int
    end: int
    offered: int  # When.
    confirmed: int | None = None
    epoch: int = -1  # The server's just after it confirmed the message, or -1.

    @property
    def text(self):
        width = 3000 if self.number % 97 == 0 else self.number * 37 % 150
        return f"{self.publisher} {self.number:0{width}d}"


def published(process, name):
    """The messages of a numbered_peer."""
    messages, pending, recording = [], [], None
    for line in process.stdout.split("\n")[:-1]:
        time, event, *fields = (word if word.isalpha() else int(word) for word in line.split())
        if event == "began":
            recording, pending = fields[0], []
        elif event == "offered":
            messages.append(Message(name, fields[0], recording, *fields[1:], time))
            pending.append(messages[-1])
        else:
            while pending and pending[0].end <= fields[0]:
                pending[0].confirmed, pending[0].epoch = time, fields[1]
                del pending[0]
    return messages


def delivered(output):
    """What `--format json` printed, as (recording, position, text)."""
    lines = map(json.loads, output.split("\n")[:-1])
    return [(line["recording_id"], line["position"], line["text"]) for line in lines]


def _some(found):
    return f"{len(found)}, such as\n" + "\n".join(
        f"  {re.sub('0{9,}', '', repr(each))}" for each in found[:5]
    )


def check_no_rivals(confirmed):
    """No two messages are confirmed at one position."""
    ordered = sorted(confirmed, key=lambda m: (m.recording, m.start))
    rivals = [
        (a, b)
        for a, b in itertools.pairwise(ordered)
        if a.recording == b.recording and b.start < a.end
    ]
    assert not rivals, f"different messages were confirmed at one position: {_some(rivals)}"


def check_fencing(confirmed, members):
    """Once there is a newer primary, an older one confirms no message that comes after."""
    reigns = {}
    for member in members:
        for role in member.roles:
            if role.is_primary:
                name, _ = reigns.setdefault(role.epoch, (member.name, role.time))
                assert name == member.name, f"both were the primary at epoch {role.epoch}"
    deposed = {
        epoch: min((time for later, (_, time) in reigns.items() if later > epoch), default=None)
        for epoch in {message.epoch for message in confirmed} - {-1}
    }
    late = [m for m in confirmed if deposed.get(m.epoch) and deposed[m.epoch] < m.offered]
    assert not late, f"a deposed primary confirmed messages: {_some(late)}"


def check_kept(promised, kept, what):
    lost = sorted(set(promised) - set(kept))
    assert not lost, f"messages that were {what} are lost: {_some(lost)}"


def check_genuine(read, messages, what, warnings=""):
    """Each message is one that was published, where it was published. It comes again only to a
    reader that was told of a fork before it."""
    offers = {(m.end, m.text): m.recording for m in messages}
    false = [each for each in read if offers.get(each[1:], -1) not in (None, each[0])]
    assert not false, f"{what} has messages that were not published there: {_some(false)}"
    forks = {}
    for recording, position in re.findall(r"recording (\d+) .* from position (\d+) on", warnings):
        forks[int(recording)] = min(int(position), forks.get(int(recording), math.inf))
    repeated = [
        a
        for a, b in itertools.pairwise(sorted(read))
        if a == b and a[1] <= forks.get(a[0], math.inf)
    ]
    assert not repeated, f"{what} repeats messages: {_some(repeated)}"
