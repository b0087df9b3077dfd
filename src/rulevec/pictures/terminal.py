"""Grids in the terminal: in ARC's colours, or as digits where there is no colour."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.console import Console, ConsoleOptions, RenderResult
from rich.style import Style
from rich.table import Table
from rich.text import Text

from rulevec.tasks.grid import Grid
from rulevec.tasks.svg import PALETTE

_GAP = 3


def plain(text: str, style: str = "") -> Text:
    """A user's text as text: never markup, and never a control code for the terminal."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text), style)


@dataclass(frozen=True)
class Figure:
    """Grids side by side, each leading to the next, under lines of caption."""

    caption: Sequence[Text]
    grids: Sequence[Grid]

    def width(self, cell: int) -> int:
        grids = sum(cell * grid.shape[1] + len(" → ") for grid in self.grids) - len(" → ")
        return max(grids, *(line.cell_len for line in self.caption))


@dataclass(frozen=True)
class Gallery:
    """Figures in rows. Cells are two columns wide if all fits in one row, else half as large."""

    figures: Sequence[Figure]
    small: bool = False

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Sixteen colours cannot tell ARC's ten apart.
        colour = console.color_system in ("256", "truecolor") and not console.no_color
        colour, arrows = colour and not options.ascii_only, ">v" if options.ascii_only else "→↓"
        roomy = sum(figure.width(2) + _GAP for figure in self.figures) - _GAP <= options.max_width
        cell = 2 if roomy and not self.small else 1
        for row in self._rows(cell, options.max_width):
            table = Table.grid(padding=(0, _GAP))
            table.add_row(*(Text("\n").join(figure.caption) for figure in row))
            table.add_row(*(_draw(f.grids, cell, colour, options.max_width, arrows) for f in row))
            yield table
            yield Text()

    def _rows(self, cell: int, width: int) -> Iterator[list[Figure]]:
        row: list[Figure] = []
        for figure in self.figures:
            if row and sum(f.width(cell) + _GAP for f in row) + figure.width(cell) > width:
                yield row
                row = []
            row.append(figure)
        if row:
            yield row


def _draw(grids: Sequence[Grid], cell: int, colour: bool, width: int, arrows: str) -> Text:
    blocks = [_lines(grid, cell, colour) for grid in grids]
    if sum(block[0].cell_len + len(" → ") for block in blocks) - len(" → ") > width:
        return Text(f"\n{arrows[1]}\n").join(Text("\n").join(block) for block in blocks)
    blanks = [Text(" " * block[0].cell_len) for block in blocks]
    return Text("\n").join(
        Text("   " if number else f" {arrows[0]} ").join(
            blank if line is None else line for line, blank in zip(lines, blanks, strict=True)
        )
        for number, lines in enumerate(zip_longest(*blocks))
    )


def _lines(grid: Grid, cell: int, colour: bool) -> list[Text]:
    if not colour:
        return [Text((" " * (cell - 1)).join(map(str, row))) for row in grid]
    if cell == 2:
        return [Text.assemble(*(("  ", Style(bgcolor=PALETTE[c])) for c in row)) for row in grid]
    # A half block shows two rows in one line: its own colour above, the background's below.
    rows = [[PALETTE[c] for c in row] for row in grid]
    return [
        Text.assemble(*(("▀", Style(color=a, bgcolor=b)) for a, b in zip_longest(upper, lower)))
        for upper, lower in zip(rows[::2], [*rows[1::2], []], strict=False)
    ]
