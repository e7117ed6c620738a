"""Runs the rows and the studies, interleaved, and prints Markdown tables."""

import argparse
import fnmatch
import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from bench import chart, compare, pair, reading, tier
from bench.measure import LONGERON
from bench.rig import Figures, can_make_hosts
from bench.rows import ROWS, Row
from bench.studies import STUDIES, measure_case
from bench.table import median_of, print_cells, print_heading, shown, spread
from harness import BUILD_DIR, longeron


def _limits(disk: Path) -> Figures:
    command = map(str, longeron("bench", "--limits", "--json", "--disk", disk))
    return dict(json.loads(subprocess.check_output(list(command)))["limits"])


def _study(study: str, cases: Mapping[str, Callable[[], Figures]], rounds: int) -> None:
    runs: dict[str, list[Figures]] = {label: [] for label in cases}
    for number in range(rounds):
        # What one case leaves for the kernel to do slows the next, so the order alternates.
        for label, run in list(cases.items())[:: -1 if number % 2 else 1]:
            runs[label].append(shown(f"{study}, {label}", run()))
    for name in dict.fromkeys(name for figures in runs.values() for name in figures[0]):
        having = {label: figures for label, figures in runs.items() if name in figures[0]}
        first = next(iter(having.values()))
        for label, figures in having.items():
            relative = median_of(figures, name) / median_of(first, name)
            print_cells(study, name, label, spread(figures, name), f"{relative:.2f}")


def _run_rows(rows: Sequence[Row], options: argparse.Namespace) -> None:
    rounds = {row.name: options.rounds or row.rounds for row in rows}
    if options.alone:
        for row in rows:
            for _ in range(rounds[row.name]):
                compare.measure_shown(row, LONGERON, options.disk)
        return
    if options.against:
        print_heading("Row", "Unit", "This build", "The other", "Times better", "Won")
        for row in rows:
            result = compare.with_build(
                row, rounds[row.name], options.disk, options.against.resolve()
            )
            for name in row.figures:
                print_cells(*result.cells(name))
        return
    limits = shown("the machine", _limits(options.disk)) if any(r.limit for r in rows) else {}
    print_heading("Row", "Unit", "Longeron", "Stock", "Times better", "Won", "Tuning", "Bare loop")
    results = []
    for row in rows:
        results.append(compare.with_stock(row, rounds[row.name], options.disk))
        compare.print_beside_stock(results[-1], limits)
    if options.chart:
        options.chart.write_text(chart.draw_ratios(results))
    if options.latency_chart:
        options.latency_chart.write_text(chart.draw_percentiles(results))


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench BENCH_FLAGS=", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="rows or studies, such as udp-*")
    parser.add_argument("--rounds", type=int, help="in place of each row's own, and of a study's 3")
    parser.add_argument("--disk", type=Path, default=BUILD_DIR, help="where recordings go")
    parser.add_argument("--chart", type=Path, help="draw the rows' ratios in this SVG file")
    parser.add_argument(
        "--latency-chart", type=Path, help="and the paced rows' percentiles in this"
    )
    parser.add_argument("--alone", action="store_true", help="leave stock out, for profiling")
    parser.add_argument("--against", type=Path, help="another build directory, in stock's place")
    parser.add_argument("--records", type=Path, help="for read-* and tier-*: an MBO .dbn.zst")
    options = parser.parse_args()

    def is_wanted(name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in options.names)

    rows = [row for row in ROWS if is_wanted(row.name)]
    studies = [study for study in STUDIES if is_wanted(study.name)]
    readings = [name for name in reading.NAMES if is_wanted(name)]
    pairs = [name for name in pair.STUDIES if is_wanted(name)]
    tiers = [name for name in tier.NAMES if is_wanted(name)]
    if not (rows or studies or readings or pairs or tiers):
        names = [each.name for each in (*ROWS, *STUDIES)]
        names += [*pair.STUDIES, *reading.NAMES, *tier.NAMES]
        parser.error(f"nothing has that name; choose from {', '.join(names)}")
    if (readings or tiers) and not options.records:
        print("Skipping the read-* and tier-* studies: they need --records.", file=sys.stderr)
        readings, tiers = [], []
    if (pairs or any(row.far_end for row in rows)) and not can_make_hosts():
        print("Skipping all between hosts: network namespaces need root.", file=sys.stderr)
        rows, pairs = [row for row in rows if not row.far_end], []

    if rows:
        _run_rows(rows, options)
    if studies or pairs or readings or tiers:
        print_heading("Study", "Unit", "Case", "Longeron", "Relative to the first case")
    for study in studies:
        cases = {
            label: partial(measure_case, study, case, options.disk)
            for label, case in study.cases.items()
        }
        _study(study.name, cases, options.rounds or 3)
    for name in pairs:
        cases = {label: partial(run, options.disk) for label, run in pair.STUDIES[name].items()}
        _study(name, cases, options.rounds or 3)
    for module, wanted in (reading, readings), (tier, tiers):
        if wanted:
            for name, prepared in module.studies(wanted, options.records, options.disk):
                _study(name, prepared, options.rounds or 3)


main()
