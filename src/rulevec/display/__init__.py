"""What a result looks like, described once. A terminal and a notebook each draw the description."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

PALETTE = "#000000 #0074d9 #ff4136 #2ecc40 #ffdc00 #aaaaaa #f012be #ff851b #7fdbff #870c25".split()  # noqa: SIM905
PICTURED = 3
"""Up to this many tasks are drawn. More are listed."""

Cells = Iterable[Sequence[int]]
Marks = Collection[tuple[int, int]]  # (row, column)


class Text(NamedTuple):
    text: str
    style: Literal["", "bold", "dim", "red", "green", "yellow"] = ""


class Heading(NamedTuple):
    title: str
    remark: Text = Text("")


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Text]]


class Figure(NamedTuple):
    """Grids side by side, each leading to the next, under lines of caption."""

    caption: Sequence[str | Text]
    grids: Sequence[Cells] = ()
    svg: str = ""
    """A further picture, which only a notebook shows."""
    marks: Marks = ()
    """Cells of the last grid."""


class Gallery(NamedTuple):
    figures: Sequence[Figure]
    small: bool = False


Part = str | Text | Heading | Table | Gallery


def printable(text: str) -> str:
    """A user's text with no control code left in it."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
