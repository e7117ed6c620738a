"""Runs the rows and the studies, interleaved, and prints Markdown tables."""

import argparse
import fnmatch
import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from bench import chart, reading
from bench.measure import LONGERON, measure
from bench.rig import Figures, can_make_hosts
from bench.rows import HIGHER_IS_BETTER, ROWS, Row
from bench.studies import STUDIES, measure_case
from harness import BUILD_DIR, longeron


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def _median(runs: Sequence[Figures], name: str) -> float:
    return median(run[name] for run in runs)


def _spread(runs: Sequence[Figures], name: str) -> str:
    lowest, highest = (_number(pick(run[name] for run in runs)) for pick in (min, max))
    return _number(_median(runs, name)) + (f" ({lowest} to {highest})" if len(runs) > 1 else "")


def _print_cells(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _print_heading(*cells: str) -> None:
    print()
    _print_cells(*cells)
    print("|---" * len(cells) + "|")


def _shown(label: str, figures: Figures) -> Figures:
    text = ", ".join(f"{_number(value)} {name}" for name, value in figures.items())
    print(f"  {label}: {text}", file=sys.stderr, flush=True)
    return figures


def _measure(row: Row, contender: str, disk: Path) -> Figures:
    return _shown(f"{row.name}, {contender}", measure(row, contender, disk))


def _limits(disk: Path) -> Figures:
    command = map(str, longeron("bench", "--limits", "--json", "--disk", disk))
    return dict(json.loads(subprocess.check_output(list(command)))["limits"])


def _share(row: Row, ours: Sequence[Figures], limits: Figures) -> str:
    if row.limit is None:
        return ""
    if row.limit.endswith("_us"):
        return f"{limits[row.limit] / _median(ours, row.figures[0]):.0%}"
    return f"{_median(ours, 'MB/s') / limits[row.limit]:.0%}"


def _times_better(ours: Sequence[Figures], theirs: Sequence[Figures], name: str) -> float:
    ratio = _median(ours, name) / _median(theirs, name)
    return ratio if name in HIGHER_IS_BETTER else 1 / ratio


def _compare(row: Row, rounds: int, disk: Path, limits: Figures) -> dict[str, float]:
    """The first round tries each of stock's tunings, and the later ones use the best."""
    ours = [_measure(row, LONGERON, disk)]
    trials = {tuning: _measure(row, tuning, disk) for tuning in row.tunings}
    pick = max if row.figures[0] in HIGHER_IS_BETTER else min
    best = pick(trials, key=lambda tuning: trials[tuning][row.figures[0]])
    theirs = [trials[best]]
    for _ in range(rounds - 1):
        ours.append(_measure(row, LONGERON, disk))
        theirs.append(_measure(row, best, disk))

    ratios = {}
    for name in row.figures:
        ratios[f"{row.name}, {name}"] = better = _times_better(ours, theirs, name)
        share = _share(row, ours, limits) if name == row.figures[0] else ""
        figures = _spread(ours, name), _spread(theirs, name)
        _print_cells(row.name, name, *figures, best, f"{better:.2f}×", share)
    return ratios


def _compare_builds(row: Row, rounds: int, disk: Path, other: Path) -> None:
    """Each build goes first in every other round, so that neither gains by its place."""
    turns: list[tuple[Path, list[Figures]]] = [(BUILD_DIR, []), (other, [])]
    (_, ours), (_, theirs) = turns
    for _ in range(rounds):
        for build, runs in turns:
            runs.append(_shown(f"{row.name}, {build}", measure(row, LONGERON, disk, build)))
        turns.reverse()
    for name in row.figures:
        better = _times_better(ours, theirs, name)
        _print_cells(row.name, name, _spread(ours, name), _spread(theirs, name), f"{better:.2f}×")


def _study(study: str, cases: Mapping[str, Callable[[], Figures]], rounds: int) -> None:
    runs: dict[str, list[Figures]] = {label: [] for label in cases}
    for _ in range(rounds):
        for label, run in cases.items():
            runs[label].append(_shown(f"{study}, {label}", run()))
    first = next(iter(runs.values()))
    for name in first[0]:
        for label, figures in runs.items():
            relative = _median(figures, name) / _median(first, name)
            _print_cells(study, name, label, _spread(figures, name), f"{relative:.2f}")


def _run_rows(rows: Sequence[Row], options: argparse.Namespace) -> None:
    if options.alone:
        for row in rows:
            for _ in range(options.rounds):
                _measure(row, LONGERON, options.disk)
        return
    if options.against:
        _print_heading("Row", "Unit", "This build", "The other", "Times better")
        for row in rows:
            _compare_builds(row, options.rounds, options.disk, options.against.resolve())
        return
    limits = _shown("the machine", _limits(options.disk)) if any(r.limit for r in rows) else {}
    _print_heading("Row", "Unit", "Longeron", "Stock", "Stock's tuning", "Times better", "Of limit")
    ratios: dict[str, float] = {}
    for row in rows:
        ratios |= _compare(row, options.rounds, options.disk, limits)
    if options.chart:
        options.chart.write_text(chart.draw(ratios))


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench BENCH_FLAGS=", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="rows or studies, such as udp-*")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--disk", type=Path, default=BUILD_DIR, help="where recordings go")
    parser.add_argument("--chart", type=Path, help="draw the rows' ratios in this SVG file")
    parser.add_argument("--alone", action="store_true", help="leave stock out, for profiling")
    parser.add_argument("--against", type=Path, help="another build directory, in stock's place")
    parser.add_argument("--records", type=Path, help="order-book data for read-*: an MBO .dbn.zst")
    options = parser.parse_args()

    def is_wanted(name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in options.names)

    rows = [row for row in ROWS if is_wanted(row.name)]
    studies = [study for study in STUDIES if is_wanted(study.name)]
    readings = [name for name in reading.NAMES if is_wanted(name)]
    if not rows and not studies and not readings:
        names = [row.name for row in ROWS] + [study.name for study in STUDIES] + [*reading.NAMES]
        parser.error(f"nothing has that name; choose from {', '.join(names)}")
    if readings and not options.records:
        print("Skipping the read-* studies: they need --records.", file=sys.stderr)
        readings = []
    if any(row.far_end for row in rows) and not can_make_hosts():
        print("Skipping the rows between hosts: network namespaces need root.", file=sys.stderr)
        rows = [row for row in rows if not row.far_end]

    if rows:
        _run_rows(rows, options)
    if studies or readings:
        _print_heading("Study", "Unit", "Case", "Longeron", "Relative to the first case")
    for study in studies:
        cases = {
            label: partial(measure_case, study, case, options.disk)
            for label, case in study.cases.items()
        }
        _study(study.name, cases, options.rounds)
    if readings:
        for name, prepared in reading.studies(readings, options.records, options.disk):
            _study(name, prepared, options.rounds)


main()
