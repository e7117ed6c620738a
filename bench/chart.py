"""Draws how many times better than stock each row is, as an SVG bar chart."""

import html
import math
from collections.abc import Mapping

_ROW, _LABELS, _DOUBLING, _MARGIN = 20, 270, 80, 30


def _x(ratio: float) -> float:
    """The scale is logarithmic from a half, so that 2x better and 2x worse are equally long."""
    return _LABELS + _DOUBLING * (1 + math.log2(max(ratio, 0.5)))


def draw(ratios: Mapping[str, float]) -> str:
    doublings = range(-1, math.ceil(math.log2(max(2, *ratios.values()))) + 1)
    width, bottom = _x(2.0 ** doublings[-1]) + 50, _MARGIN + _ROW * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + _MARGIN}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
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
    return "\n".join([*parts, "</svg>\n"])
