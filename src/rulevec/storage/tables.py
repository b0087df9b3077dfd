"""Tables as people save them: with any separator, below a title, among empty rows."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rulevec.errors import RulevecError
from rulevec.storage.files import check_items, write_bytes


class Table(NamedTuple):
    headings: list[str]
    """The headings in lower case, with only their letters and digits."""
    rows: list[tuple[int, list[str]]]
    """Each row's number in the file, and its cells, one for each heading."""


def read_table(text: str, is_heading: Callable[[list[str]], bool], separators: str) -> Table | None:
    """Try each separator until `is_heading` accepts a row. The table begins at that row."""
    check_items(text, "the table", lines=True)
    for separator in separators:
        reader = csv.reader(io.StringIO(text, ""), delimiter=separator, skipinitialspace=True)
        try:
            rows = [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            raise RulevecError(f"not a CSV table ({error})") from error
        for first, heading in enumerate(rows):
            names = ["".join(filter(str.isalnum, cell.lower())) for cell in heading]
            if is_heading(names):
                body = enumerate(rows[first + 1 :], first + 2)
                kept = ((n, row) for n, row in body if any(row) and row != heading)
                return Table(names, [(n, _fitted(row, n, len(names))) for n, row in kept])
    return None


def _fitted(row: list[str], number: int, width: int) -> list[str]:
    if any(row[width:]):
        raise RulevecError(f"row {number} has more cells than there are headings")
    return (row + [""] * width)[:width]


def write_csv(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([headings, *(map(_inert, row) for row in rows)])
    write_bytes(path, text.getvalue().encode(errors="backslashreplace"))


def _inert(cell: object) -> object:
    """A spreadsheet would run text that begins like a formula; a quote in front stops it."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
