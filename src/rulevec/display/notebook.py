"""Draws a result's description as HTML, for notebooks. All text is escaped."""

from collections.abc import Iterable, Sequence
from html import escape

from rulevec.display import PALETTE, Figure, Gallery, Heading, Marks, Part, Table, Text

_MAX_ROWS = 50
_STYLES = {"bold": "font-weight:bold", "dim": "opacity:0.7", "yellow": "color:#b58900"}


class Displayed:
    """A base for results that a notebook shows by their `display`, in place of their `repr`."""

    __slots__ = ()

    def display(self) -> Iterable[Part]:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return "".join(map(_part, self.display()))


def _part(part: Part) -> str:
    match part:
        case Heading(title, remark):
            return f"<div><b>{escape(title)}</b> {_text(remark)}</div>"
        case Gallery(figures):
            style = "display:flex;flex-wrap:wrap;gap:24px;margin:8px 0"
            return f'<div style="{style}">{"".join(map(_figure, figures))}</div>'
        case Table(headings, rows):
            body = _row("th", headings) + "".join(_row("td", row) for row in rows[:_MAX_ROWS])
            more = f"{len(rows) - _MAX_ROWS:,} more are not shown." if len(rows) > _MAX_ROWS else ""
            return f"<table>{body}</table>{more}"
        case _:
            return f"<div>{_text(part)}</div>"


def _text(text: str | Text) -> str:
    if isinstance(text, str) or not text.style:
        return escape(text if isinstance(text, str) else text.text)
    style = _STYLES.get(text.style, f"color:{text.style}")
    return f'<span style="{style}">{escape(text.text)}</span>'


def _row(tag: str, cells: Sequence[str | Text]) -> str:
    style = "text-align:left;padding-right:1em"
    return "<tr>" + "".join(f'<{tag} style="{style}">{_text(c)}</{tag}>' for c in cells) + "</tr>"


def _figure(figure: Figure) -> str:
    fills = [[[PALETTE[colour] for colour in row] for row in grid] for grid in figure.grids]
    grids = [*map(squares, fills[:-1]), *(squares(last, figure.marks) for last in fills[-1:])]
    caption, pictures = (
        "<br/>\n".join(map(_text, figure.caption)),
        " &rarr; ".join(grids) + figure.svg,
    )
    style = "display:flex;gap:6px;align-items:center"
    return f'<div><div>{caption}</div><div style="{style}">{pictures}</div></div>'


def squares(fills: Sequence[Sequence[str]], marks: Marks = ()) -> str:
    height, width = len(fills), len(fills[0])
    cell = min(18, max(2, 180 // max(height, width)))
    rects = "".join(
        f'<rect x="{x}" y="{y}" width="1" height="1" fill="{fill}"/>'
        for y, row in enumerate(fills)
        for x, fill in enumerate(row)
    )
    rects += "".join(f'<circle cx="{x}.5" cy="{y}.5" r="0.27" fill="#fff"/>' for y, x in marks)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{height} by {width} grid" '
        f'width="{width * cell}" height="{height * cell}" viewBox="0 0 {width} {height}" '
        f'stroke="#555" stroke-width="0.06">{rects}</svg>'
    )


def curve(values: Sequence[float], peak: float) -> str:
    """Draw a loss curve as SVG, with 0 at the bottom and `peak` at the top."""
    points = " ".join(
        f"{240 * step / max(1, len(values) - 1):.1f},{78 - 76 * value / (peak or 1):.1f}"
        for step, value in enumerate(values)
    )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="loss curve" width="240" '
        'height="80" style="border:1px solid #8884">'
        f'<polyline points="{points}" fill="none" stroke="{PALETTE[1]}"/></svg>'
    )
