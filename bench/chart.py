"""SVG charts of the rows: how many times better than stock each is, and latency by percentile."""

import html
import math
from collections.abc import Iterable, Iterator, Sequence

from bench.compare import Comparison
from bench.rig import Figures
from bench.rows import MEDIAN
from bench.table import median_of

_ROW, _LABELS, _DOUBLING, _MARGIN = 20, 270, 80, 30
_LONGEST = 32  # Where stock cannot keep up with a rate, the ratio only grows with the run.


def _document(width: float, height: float, parts: Iterable[str]) -> str:
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}"'
        ' font-family="sans-serif" font-size="12" fill="#222">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def _x(ratio: float) -> float:
    """The scale is logarithmic from a half, so that 2x better and 2x worse are equally long."""
    return _LABELS + _DOUBLING * (1 + math.log2(min(max(ratio, 0.5), _LONGEST)))


def draw_ratios(results: Sequence[Comparison]) -> str:
    ratios = {
        f"{result.row.name}, {name}": result.times_better(name)
        for result in results
        for name in result.row.figures
    }
    doublings = range(-1, math.ceil(math.log2(min(max(2, *ratios.values()), _LONGEST))) + 1)
    width, bottom = _x(2.0 ** doublings[-1]) + 70, _MARGIN + _ROW * len(ratios)
    parts = [
        f'<text x="{_LABELS}" y="18" font-weight="bold">Times better than stock Aeron</text>',
    ]
    for doubling in doublings:
        x, colour = _x(2.0**doubling), "#222" if doubling == 0 else "#ddd"
        parts.append(f'<path d="M{x:.0f} {_MARGIN}V{bottom}" stroke="{colour}"/>')
        parts.append(
            f'<text x="{x:.0f}" y="{bottom + 16}" text-anchor="middle">{2.0**doubling:g}×</text>'
        )
    for index, (label, ratio) in enumerate(ratios.items()):
        y = _MARGIN + _ROW * index
        left, right = sorted((_x(1), _x(ratio)))
        colour = "#2a6f97" if ratio >= 1 else "#c0504d"
        parts += [
            f'<text x="{_LABELS - 8}" y="{y + 14}" text-anchor="end">{html.escape(label)}</text>',
            f'<path d="M{left:.0f} {y + 10}H{right:.0f}" stroke="{colour}" stroke-width="14"/>',
            f'<text x="{right + 4:.0f}" y="{y + 14}">{ratio:.2f}×</text>',
        ]
    return _document(width, bottom + _MARGIN, parts)


# Each nine of a percentile is one step across, and each tenfold of time one step up.
_LEFT, _TOP, _NINE, _TENFOLD, _GAP, _ACROSS = 56, 64, 58, 30, 72, 3
_TIMES = ("1 µs", "10 µs", "100 µs", "1 ms", "10 ms", "100 ms", "1 s")
_PLOT_WIDTH, _PLOT_HEIGHT = 4 * _NINE, (len(_TIMES) - 1) * _TENFOLD
_LINES = {
    "Longeron": 'stroke="#2a6f97" stroke-width="2.5"',
    "Stock Aeron": 'stroke="#c0504d" stroke-width="2"',
    "Bare loop": 'stroke="#777" stroke-width="1.5" stroke-dasharray="4 3"',
}


def _across(percentile: float) -> float:
    return -_NINE * math.log10(1 - percentile / 100)


def _curve(runs: Sequence[Figures]) -> str:
    points = []
    for name in runs[0]:
        percentile = 50 if name == MEDIAN else float(name.split()[0].removeprefix("p"))
        up = _TENFOLD * math.log10(max(median_of(runs, name), 1))
        points.append((_across(percentile), _PLOT_HEIGHT - up))
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in sorted(points))


def _panel(result: Comparison) -> Iterator[str]:
    yield f'<text y="-20" font-weight="bold">{html.escape(result.row.name)}</text>'
    for step, label in enumerate(_TIMES):
        y = _PLOT_HEIGHT - step * _TENFOLD
        yield f'<path d="M0 {y}H{_PLOT_WIDTH}" stroke="#ddd"/>'
        yield f'<text x="-6" y="{y + 4}" text-anchor="end">{label}</text>'
    for percentile in (50, 90, 99, 99.9, 99.99):
        x = _across(percentile)
        yield f'<path d="M{x:.0f} 0V{_PLOT_HEIGHT}" stroke="#ddd"/>'
        yield f'<text x="{x:.0f}" y="{_PLOT_HEIGHT + 16}" text-anchor="middle">{percentile}%</text>'
    for style, runs in zip(
        _LINES.values(), (result.ours, result.theirs, result.floor), strict=True
    ):
        yield f'<polyline points="{_curve(runs)}" fill="none" {style}/>'


def draw_percentiles(results: Sequence[Comparison]) -> str:
    paced = [result for result in results if result.row.workload == "paced"]
    width, height = _PLOT_WIDTH + _GAP, _PLOT_HEIGHT + _GAP
    parts = [f'<text x="{_LEFT}" y="18" font-weight="bold">Latency by percentile</text>']
    for index, (label, style) in enumerate(_LINES.items()):
        x = _LEFT + width + 130 * index
        parts += [f'<path d="M{x} 14h24" {style}/>', f'<text x="{x + 30}" y="18">{label}</text>']
    for index, result in enumerate(paced):
        x, y = _LEFT + index % _ACROSS * width, _TOP + index // _ACROSS * height
        parts += [f'<g transform="translate({x} {y})">', *_panel(result), "</g>"]
    return _document(_ACROSS * width + 20, math.ceil(len(paced) / _ACROSS) * height + 28, parts)
