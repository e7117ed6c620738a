"""A row's rounds, in which Longeron, its peer and any bare loop take turns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.measure import LONGERON, measure, measure_floor
from bench.rig import Figures
from bench.rows import HIGHER_IS_BETTER, Row
from bench.table import median_of, print_cells, shown, spread
from harness import BUILD_DIR


@dataclass
class Comparison:
    row: Row
    tuning: str = ""
    ours: list[Figures] = field(default_factory=list)
    theirs: list[Figures] = field(default_factory=list)
    floor: list[Figures] = field(default_factory=list)

    def times_better(self, name: str) -> float:
        return _times_better(self.ours, self.theirs, name)

    def cells(self, name: str) -> list[str]:
        """The last is the rounds won. Chance gives all of five, or eight of nine, once in 30."""
        pairs = list(zip(self.ours, self.theirs, strict=True))
        won = sum(_times_better([ours], [theirs], name) > 1 for ours, theirs in pairs)
        figures = spread(self.ours, name), spread(self.theirs, name)
        return [
            self.row.name,
            name,
            *figures,
            f"{self.times_better(name):.2f}×",
            f"{won}/{len(pairs)}",
        ]


def _times_better(ours: Sequence[Figures], theirs: Sequence[Figures], name: str) -> float:
    ratio = median_of(ours, name) / median_of(theirs, name)
    return ratio if name in HIGHER_IS_BETTER else 1 / ratio


def measure_shown(row: Row, contender: str, disk: Path) -> Figures:
    return shown(f"{row.name}, {contender}", measure(row, contender, disk))


def with_stock(row: Row, rounds: int, disk: Path) -> Comparison:
    """The first third of the rounds try each of stock's tunings, and the rest use the best."""
    result = Comparison(row)
    trials: dict[str, list[Figures]] = {tuning: [] for tuning in row.tunings}
    pick = max if row.figures[0] in HIGHER_IS_BETTER else min
    for done in range(1, rounds + 1):
        result.ours.append(measure_shown(row, LONGERON, disk))
        for tuning, runs in trials.items():
            runs.append(measure_shown(row, tuning, disk))
        if row.floor:
            result.floor.append(shown(f"{row.name}, floor", measure_floor(row, row.floor, disk)))
        if 3 * done >= rounds:
            medians = {tuning: median_of(runs, row.figures[0]) for tuning, runs in trials.items()}
            result.tuning = pick(medians, key=medians.__getitem__)
            trials = {result.tuning: trials[result.tuning]}
    result.theirs = trials[result.tuning]
    return result


def with_build(row: Row, rounds: int, disk: Path, other: Path) -> Comparison:
    """Each build goes first in every other round, so that neither gains by its place."""
    result = Comparison(row)
    turns = [(BUILD_DIR, result.ours), (other, result.theirs)]
    for _ in range(rounds):
        for build, runs in turns:
            runs.append(shown(f"{row.name}, {build}", measure(row, LONGERON, disk, build)))
        turns.reverse()
    return result


def print_beside_stock(result: Comparison, limits: Figures) -> None:
    row = result.row
    for name in row.figures:
        if row.limit:
            bare = f"{median_of(result.ours, 'MB/s') / limits[row.limit]:.0%}"
        else:
            bare = spread(result.floor, name) if result.floor else ""
        print_cells(*result.cells(name), result.tuning, bare)
