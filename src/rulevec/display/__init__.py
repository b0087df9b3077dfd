"""What a result looks like, described once. A terminal and a notebook each draw the description."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

PALETTE = "#000000 #0074d9 #ff4136 #2ecc40 #ffdc00 #aaaaaa #f012be #ff851b #7fdbff #870c25".split()  # noqa: SIM905
PICTURED = 3
"""The largest number of tasks that are drawn. Larger sets are listed in a table."""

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
    """Grids side by side with arrows between them, under a caption of one or more lines."""

    caption: Sequence[str | Text]
    grids: Sequence[Cells] = ()
    svg: str = ""
    """A further picture, which only a notebook shows."""
    marks: Marks = ()
    """The cells to mark in the last grid."""


class Gallery(NamedTuple):
    figures: Sequence[Figure]
    small: bool = False


Part = str | Text | Heading | Table | Gallery


def printable(text: str) -> str:
    """Escape the control characters in a user's text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
