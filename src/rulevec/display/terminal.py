"""Draws a result's description in the terminal. Without colours, grids are shown as digits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import rich.table
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.style import Style
from rich.text import Text as Line

from rulevec.display import (
    PALETTE,
    Cells,
    Figure,
    Gallery,
    Heading,
    Marks,
    Part,
    Table,
    Text,
    printable,
)

_GAP, _ARROW = 3, 3  # columns between figures, and between grids
_WHITE, _LIGHT = "#ffffff", (3, 4, 5, 7, 8)  # the colours on which white is hard to see


def render(part: Part) -> RenderableType:
    match part:
        case Heading(title, remark):
            line = Line.assemble(_line(Text(title, "bold")), "  ", _line(remark))
            line.rstrip()
            return line
        case Gallery():
            return _Figures(part)
        case Table(headings, rows):
            table = rich.table.Table(box=None, pad_edge=False)
            for heading in headings:
                table.add_column(_line(heading), overflow="fold")
            for row in rows:
                table.add_row(*map(_line, row))
            return Group(table, Line())
        case _:
            return _line(part)


def _line(text: str | Text) -> Line:
    """Make a line of plain text, so that rich never reads a user's text as markup."""
    words, style = Text(text) if isinstance(text, str) else text
    return Line(printable(words), style)


@dataclass(frozen=True)
class _Figures:
    """A gallery, wrapped into rows. Cells are drawn at half size unless it fits in one row."""

    gallery: Gallery

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Sixteen colours cannot tell ARC's ten apart.
        colour = console.color_system in ("256", "truecolor") and not console.no_color
        colour, arrows = colour and not options.ascii_only, ">v" if options.ascii_only else "→↓"
        roomy = _width(self.gallery.figures, 2) <= options.max_width
        cell = 2 if roomy and not self.gallery.small else 1
        rows: list[list[Figure]] = []
        for figure in self.gallery.figures:
            if not rows or _width([*rows[-1], figure], cell) > options.max_width:
                rows.append([])
            rows[-1].append(figure)
        for row in rows:
            table = rich.table.Table.grid(padding=(0, _GAP))
            table.add_row(*(Line("\n").join(map(_line, figure.caption)) for figure in row))
            table.add_row(*(_draw(f, cell, colour, options.max_width, arrows) for f in row))
            yield from (table, Line())


def _width(figures: Sequence[Figure], cell: int) -> int:
    def one(figure: Figure) -> int:
        grids = sum(cell * len(next(iter(grid))) + _ARROW for grid in figure.grids) - _ARROW
        return max([grids, *(_line(line).cell_len for line in figure.caption)])

    return sum(one(figure) + _GAP for figure in figures) - _GAP


def _draw(figure: Figure, cell: int, colour: bool, width: int, arrows: str) -> Line:
    blocks = [_lines(grid, cell, colour) for grid in figure.grids[:-1]]
    blocks += [_lines(grid, cell, colour, figure.marks) for grid in figure.grids[-1:]]
    if sum(block[0].cell_len + _ARROW for block in blocks) - _ARROW > width:
        return Line(f"\n{arrows[1]}\n").join(Line("\n").join(block) for block in blocks)
    blanks = [Line(" " * block[0].cell_len) for block in blocks]
    return Line("\n").join(
        Line("   " if number else f" {arrows[0]} ").join(
            blank if line is None else line for line, blank in zip(lines, blanks, strict=True)
        )
        for number, lines in enumerate(zip_longest(*blocks))
    )


def _lines(grid: Cells, cell: int, colour: bool, marks: Marks = ()) -> list[Line]:
    """Draw one grid. A marked cell gets a cross, or is white where a cross would not fit."""
    cells = [[(c, (y, x) in marks) for x, c in enumerate(row)] for y, row in enumerate(grid)]
    if not colour:
        digits = (
            (f"{c}x"[-cell:] if marked else f"{c:<{cell}}" for c, marked in row) for row in cells
        )
        return [Line("".join(row).rstrip()) for row in digits]
    if cell == 2:
        return [Line.assemble(*(_square(c, marked) for c, marked in row)) for row in cells]
    # A half block shows two rows in one line: its own colour above, the background's below.
    rows = [[_WHITE if marked else PALETTE[c] for c, marked in row] for row in cells]
    return [
        Line.assemble(*(("▀", Style(color=a, bgcolor=b)) for a, b in zip_longest(upper, lower)))
        for upper, lower in zip(rows[::2], [*rows[1::2], []], strict=False)
    ]


def _square(colour: int, marked: bool) -> tuple[str, Style]:
    if not marked:
        return "  ", Style(bgcolor=PALETTE[colour])
    return "><", Style(color="#000000" if colour in _LIGHT else _WHITE, bgcolor=PALETTE[colour])
