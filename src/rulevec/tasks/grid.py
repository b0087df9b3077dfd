"""The immutable grid of colours."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rulevec.display import Figure, Gallery, Part
from rulevec.display.notebook import Displayed
from rulevec.errors import RulevecError, at

COLOURS = 10
COLOUR_NAMES = (
    *("black", "blue", "red", "green", "yellow"),
    *("grey", "magenta", "orange", "azure", "maroon"),
)
MAX_SIDE = 256

Shape = tuple[int, int]

# Editors export colours as 3, 3.0 or "3". In a dict, 3 and 3.0 are the same key.
_SPELLINGS: dict[object, int] = {key: c for c in range(COLOURS) for key in (c, str(c))}


@dataclass(frozen=True, order=True, init=False, repr=False, slots=True)
class Grid(Displayed):
    """A rectangle of colours 0-9, from nested lists or an array. It is immutable and hashable.

    >>> grid = Grid([[1, 0, 0], [2, 2, 0]])
    >>> grid.shape, grid[1], grid == Grid(np.asarray(grid))
    ((2, 3), (2, 2, 0), True)
    """

    shape: Shape
    cells: bytes
    """One byte for each cell, row after row."""

    def __init__(self, rows: "Grid | ArrayLike") -> None:
        if isinstance(rows, np.ndarray) and _is_clean(rows):
            self._set((rows.shape[0], rows.shape[1]), rows.tobytes())
            return
        listed = rows.tolist() if isinstance(rows, Grid | np.ndarray) else rows
        if not isinstance(listed, list | tuple) or not listed:
            raise RulevecError(f"a grid is a list of one or more rows, not {listed!r:.30}")
        _check_side(len(listed), "rows")
        lines = [_row(row, index) for index, row in enumerate(listed)]
        for index, line in enumerate(lines):
            if len(line) != len(lines[0]):
                raise RulevecError(f"row {index}: {len(line)} cells, but row 0 has {len(lines[0])}")
        self._set((len(lines), len(lines[0])), b"".join(lines))

    def _set(self, shape: Shape, cells: bytes) -> "Grid":
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "cells", cells)
        return self

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        cells = np.frombuffer(self.cells, np.uint8).reshape(self.shape)
        return np.array(cells, dtype=dtype, copy=copy)

    def tolist(self) -> list[list[int]]:
        return [list(row) for row in self]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, row: int) -> tuple[int, ...]:
        start = range(len(self))[row] * self.shape[1]
        return tuple(self.cells[start : start + self.shape[1]])

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"Grid({self.tolist()})"

    def display(self) -> Iterator[Part]:
        yield Gallery([Figure([], [self])])


def as_grid(value: Grid | ArrayLike, name: str) -> Grid:
    """Convert an argument to a grid. An error message begins with `name`."""
    with at(name):
        return value if isinstance(value, Grid) else Grid(value)


def trusted_grid(shape: Shape, cells: bytes) -> Grid:
    """Make a grid without checking its cells, for speed where they are known to be valid."""
    return object.__new__(Grid)._set(shape, cells)


def _is_clean(cells: NDArray[Any]) -> bool:
    sized = cells.ndim == 2 and all(1 <= side <= MAX_SIDE for side in cells.shape)
    return sized and cells.dtype == np.uint8 and bool(cells.max() < COLOURS)


def _check_side(count: int, unit: str) -> None:
    if count > MAX_SIDE:
        raise RulevecError(f"{count} {unit} is over the limit of {MAX_SIDE}")


def _row(row: object, index: int) -> bytes:
    if isinstance(row, np.ndarray):
        row = row.tolist()
    if not isinstance(row, list | tuple) or not row:
        raise RulevecError(f"row {index}: a row is a list of one or more colours, not {row!r:.30}")
    _check_side(len(row), "columns")
    if set(map(type, row)) == {int} and min(row) >= 0 and max(row) < COLOURS:
        return bytes(row)
    for column, cell in enumerate(row):
        number_or_text = isinstance(cell, int | float | str | np.number) and type(cell) is not bool
        if not number_or_text or cell not in _SPELLINGS:
            raise RulevecError(
                f"row {index}, column {column}: {cell!r:.30} is not a colour (a whole number, 0-9)"
            )
    return bytes(_SPELLINGS[cell] for cell in row)
