"""A table of text as people save it: with any separator, below a title, among empty rows."""

import csv
import io
from collections.abc import Callable
from typing import NamedTuple

from rulevec.errors import RulevecError
from rulevec.storage.files import check_items


class Table(NamedTuple):
    headings: list[str]
    """In lower case, with only their letters and digits."""
    rows: list[tuple[int, list[str]]]
    """Each with its number in the file, and a cell for each heading."""


def read_table(text: str, is_heading: Callable[[list[str]], bool], separators: str) -> Table | None:
    """The heading settles both the separator and where the table begins."""
    check_items(text, "the table", lines=True)
    for separator in separators:
        try:
            reader = csv.reader(
                io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
            )
            rows = [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            raise RulevecError(f"not a CSV table ({error})") from error
        for first, heading in enumerate(rows):
            names = ["".join(filter(str.isalnum, cell.lower())) for cell in heading]
            if is_heading(names):
                body = list(enumerate(rows[first + 1 :], first + 2))
                return Table(
                    names,
                    [
                        (n, _fitted(row, n, len(names)))
                        for n, row in body
                        if any(row) and row != heading
                    ],
                )
    return None


def _fitted(row: list[str], number: int, width: int) -> list[str]:
    if any(row[width:]):
        raise RulevecError(f"row {number} has more cells than there are headings")
    return (row + [""] * width)[:width]
