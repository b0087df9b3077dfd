"""The geometry that the words share: objects, boxes and shifts."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rulevec.family.words import Cells, Mask, UndefinedError, require

Offset = tuple[int, int]  # rows down, columns to the right

SIDES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
DIAGONALS = {
    f"{vertical} and {horizontal}": (SIDES[vertical][0], SIDES[horizontal][1])
    for vertical in ("up", "down")
    for horizontal in ("left", "right")
}
AROUND = (*SIDES.values(), *DIAGONALS.values())

_TOUCHING = np.ones((3, 3), bool)


def offsets(straight: int, diagonal: int) -> dict[str, Offset]:
    """Those along one axis and those along both, up to these distances, by their names."""

    def name(down: int, right: int) -> str:
        vertical = f"{abs(down)} {'down' if down > 0 else 'up'}" if down else ""
        horizontal = f"{abs(right)} {'right' if right > 0 else 'left'}" if right else ""
        return " and ".join(filter(None, (vertical, horizontal)))

    steps = range(-straight, straight + 1)
    return {
        name(down, right): (down, right)
        for down in steps
        for right in steps
        if (down or right) and (not down or not right or max(abs(down), abs(right)) <= diagonal)
    }


def pieces(mask: Mask) -> list[Mask]:
    """The groups of cells that touch, at a side or at a corner."""
    labels, count = ndimage.label(mask, _TOUCHING)
    return [labels == number for number in range(1, count + 1)]


def objects(grid: Cells) -> list[Mask]:
    """The pieces of one colour."""
    return [piece for colour in colours(grid) for piece in pieces(grid == colour)]


def colours(cells: Cells) -> list[int]:
    """Those that occur, without the background."""
    return [colour for colour in np.flatnonzero(np.bincount(cells.ravel())).tolist() if colour]


def main_colour(cells: Cells) -> int:
    """The commonest, without the background."""
    counts = np.bincount(cells.ravel(), minlength=2)[1:]
    require(np.count_nonzero(counts == counts.max()) == 1 and counts.max())
    return int(counts.argmax()) + 1


def box(mask: Mask) -> tuple[slice, slice]:
    """The rows and columns of the smallest rectangle that holds the cells."""
    rows, columns = mask.nonzero()
    require(len(rows))
    return slice(rows[0], rows[-1] + 1), slice(columns.min(), columns.max() + 1)


def shifted(cells: NDArray[np.generic], offset: Offset) -> Cells:
    """What crosses the edge is lost."""
    moved = np.zeros(cells.shape, np.uint8)
    target = tuple(slice(max(step, 0), min(step, 0) or None) for step in offset)
    source = tuple(slice(max(-step, 0), min(-step, 0) or None) for step in offset)
    moved[target] = cells[source]
    return moved


def spread(cells: NDArray[np.generic], ways: tuple[Offset, ...] = AROUND) -> Cells:
    """The cells' neighbours in these directions."""
    found: Cells = np.maximum.reduce([shifted(cells, way) for way in ways])
    return found


def over(top: Cells, bottom: Cells) -> Cells:
    """`bottom` shows through the background of `top`."""
    return np.where(top, top, bottom)


def holes(mask: Mask) -> Mask:
    """The other cells that it encloses."""
    labels, _ = ndimage.label(~framed(mask))
    inside: Mask = labels[1:-1, 1:-1] > 1
    return inside


def interior(mask: Mask) -> Mask:
    """The cells whose eight neighbours all belong to it."""
    inner: Mask = spread(~framed(mask))[1:-1, 1:-1] == 0
    return mask & inner


def framed(mask: Mask) -> Mask:
    """With an empty margin of one cell. `np.pad` takes ten times as long."""
    larger = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), bool)
    larger[1:-1, 1:-1] = mask
    return larger


def panels(grid: Cells) -> list[list[tuple[slice, slice]]]:
    """The equal rectangles between lines of one colour that cross the grid, row after row."""
    for colour in colours(grid):
        is_line = grid == colour
        rows, columns = (ndimage.find_objects(ndimage.label(~is_line.all(a))[0]) for a in (1, 0))
        found = [[(row, column) for (column,) in columns] for (row,) in rows]
        shapes = [grid[panel].shape for row in found for panel in row]
        if len(shapes) > 1 and len(set(shapes)) == 1:
            return found
    raise UndefinedError
