"""Figures from several rounds, as Markdown on standard output and progress on standard error."""

import sys
from collections.abc import Sequence
from statistics import median

from bench.rig import Figures


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def median_of(runs: Sequence[Figures], name: str) -> float:
    return median(run[name] for run in runs)


def spread(runs: Sequence[Figures], name: str) -> str:
    lowest, highest = (_number(pick(run[name] for run in runs)) for pick in (min, max))
    return _number(median_of(runs, name)) + (f" ({lowest} to {highest})" if len(runs) > 1 else "")


def print_cells(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_cells(*cells)
    print("|---" * len(cells) + "|")


def shown(label: str, figures: Figures) -> Figures:
    text = ", ".join(f"{_number(value)} {name}" for name, value in figures.items())
    print(f"  {label}: {text}", file=sys.stderr, flush=True)
    return figures
