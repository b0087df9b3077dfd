"""ARC's colours, and grids as SVG for notebooks."""

from collections.abc import Sequence
from html import escape

PALETTE = (
    "#000000",
    "#0074d9",
    "#ff4136",
    "#2ecc40",
    "#ffdc00",
    "#aaaaaa",
    "#f012be",
    "#ff851b",
    "#7fdbff",
    "#870c25",
)

Rows = Sequence[Sequence[int]]


def grid(rows: Rows) -> str:
    return squares([[PALETTE[colour] for colour in row] for row in rows])


def squares(fills: Sequence[Sequence[str]]) -> str:
    height, width = len(fills), len(fills[0])
    cell = min(18, max(2, 180 // max(height, width)))
    rects = "".join(
        f'<rect x="{x}" y="{y}" width="1" height="1" fill="{fill}"/>'
        for y, row in enumerate(fills)
        for x, fill in enumerate(row)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{height} by {width} grid" '
        f'width="{width * cell}" height="{height * cell}" viewBox="0 0 {width} {height}" '
        f'stroke="#555" stroke-width="0.06">{rects}</svg>'
    )


def pairs(title: str, captioned: Sequence[tuple[str, Rows, Rows]]) -> str:
    """A titled row of pictures, each `input → output` under its caption. No rows shows as `?`."""
    figures = "".join(
        f'<div><div>{escape(caption)}</div><div style="display:flex;gap:6px;align-items:center">'
        f"{grid(source)} &rarr; {grid(target) if target else '?'}</div></div>"
        for caption, source, target in captioned
    )
    return (
        f'<b>{escape(title)}</b><div style="display:flex;flex-wrap:wrap;gap:24px">{figures}</div>'
    )
