"""The words that say which cells an action applies to."""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np

from rulevec.family.scenes import OBJECTS, apart, bulky, crowded, noise, patterned, ringed
from rulevec.family.shapes import box, colours, holes, objects, pieces, spread
from rulevec.family.words import INKS, Cells, Mask, word


def _union(grid: Cells, masks: Iterable[Mask]) -> Mask:
    found: Mask = np.logical_or.reduce([np.zeros(grid.shape, bool), *masks])
    return found


def _objects_where(grid: Cells, test: Callable[[Mask], Any]) -> Mask:
    return _union(grid, filter(test, objects(grid)))


def _with_most(grid: Cells, masks: list[Mask], measure: Callable[[Mask], Any]) -> Mask:
    """All that share the highest value."""
    values = list(map(measure, masks))
    most = max(values, default=0)
    return _union(grid, (m for m, value in zip(masks, values, strict=True) if value == most))


@word("selector", "every object", weight=14)
def everything(grid: Cells) -> Mask:
    return grid > 0


@word("selector", "the {colour} cells", weight=6, colour=INKS)
def of_colour(grid: Cells, colour: int) -> Mask:
    return np.equal(grid, colour)


@word("selector", "all but the {colour} cells", weight=1.5, colour=INKS)
def not_of_colour(grid: Cells, colour: int) -> Mask:
    return (grid > 0) & np.not_equal(grid, colour)


@word("selector", "the cells of the {sign} colour", weight=2, sign={"commonest": 1, "rarest": -1})
def by_frequency(grid: Cells, sign: int) -> Mask:
    masks = [grid == colour for colour in colours(grid)]
    return _with_most(grid, masks, lambda mask: sign * np.count_nonzero(mask))


_SIZES = {"largest": 1, "smallest": -1}


@word("selector", "the {sign} object", OBJECTS, weight=4, sign=_SIZES)
def by_size(grid: Cells, sign: int) -> Mask:
    return _with_most(grid, objects(grid), lambda mask: sign * np.count_nonzero(mask))


@word("selector", "all but the {sign} object", OBJECTS, weight=0.7, sign=_SIZES)
def not_by_size(grid: Cells, sign: int) -> Mask:
    sized = _with_most(grid, objects(grid), lambda mask: sign * np.count_nonzero(mask))
    return (grid > 0) & ~sized


_MEASURES: dict[str, Callable[[slice, slice], int]] = {
    "topmost": lambda rows, _: -rows.start,
    "bottommost": lambda rows, _: rows.stop,
    "leftmost": lambda _, columns: -columns.start,
    "rightmost": lambda _, columns: columns.stop,
    "tallest": lambda rows, _: rows.stop - rows.start,
    "widest": lambda _, columns: columns.stop - columns.start,
}


@word("selector", "the {measure} object", OBJECTS, weight=2, measure=_MEASURES)
def by_box(grid: Cells, measure: Callable[[slice, slice], int]) -> Mask:
    return _with_most(grid, objects(grid), lambda mask: measure(*box(mask)))


@word("selector", "the single cells", (*OBJECTS, ringed), weight=1.5)
def single(grid: Cells) -> Mask:
    return _objects_where(grid, lambda mask: np.count_nonzero(mask) == 1)


_COUNTS = {"two": (2,), "three": (3,), "four": (4,), "two or more": range(2, 901)}


@word("selector", "the objects of {counts} cells", OBJECTS, counts=_COUNTS)
def of_size(grid: Cells, counts: Container[int]) -> Mask:
    return _objects_where(grid, lambda mask: int(np.count_nonzero(mask)) in counts)


@word("selector", "the objects {wanted} the edge", OBJECTS, wanted={"at": True, "away from": False})
def at_edge(grid: Cells, wanted: bool) -> Mask:
    return _objects_where(grid, lambda mask: (mask.sum() > mask[1:-1, 1:-1].sum()) == wanted)


@word("selector", "the objects {wanted} a hole", [bulky], wanted={"with": True, "without": False})
def with_hole(grid: Cells, wanted: bool) -> Mask:
    return _objects_where(grid, lambda mask: holes(mask).any() == wanted)


_BEING = {"are": True, "are not": False}


@word("selector", "the objects that {wanted} solid rectangles", (apart, bulky), wanted=_BEING)
def solid(grid: Cells, wanted: bool) -> Mask:
    return _objects_where(grid, lambda mask: mask[box(mask)].all() == wanted)


@word("selector", "the objects that {wanted} symmetric", (apart, bulky), 0.5, wanted=_BEING)
def symmetric(grid: Cells, wanted: bool) -> Mask:
    def is_symmetric(mask: Mask) -> bool:
        return np.array_equal(mask[box(mask)], mask[box(mask)][:, ::-1])

    return _objects_where(grid, lambda mask: is_symmetric(mask) == wanted)


@word("selector", "the {axis} lines", OBJECTS, 0.6, axis={"horizontal": 0, "vertical": 1})
def lines(grid: Cells, axis: int) -> Mask:
    return _objects_where(grid, lambda mask: mask[box(mask)].shape[axis] == 1 < mask.sum())


@word("selector", "the objects whose shape occurs {once}", [apart], once={"once": 1, "again": 0})
def by_shape(grid: Cells, once: int) -> Mask:
    def shape(mask: Mask) -> object:
        return mask[box(mask)].shape, mask[box(mask)].tobytes()

    counts = Counter(map(shape, objects(grid)))
    return _objects_where(grid, lambda mask: (counts[shape(mask)] == 1) == once)


@word("selector", "the objects that touch {colour}", [crowded], colour=INKS)
def touching(grid: Cells, colour: int) -> Mask:
    beside = (spread(grid == colour) > 0) & (grid != colour)
    return _objects_where(grid, lambda mask: beside[mask].any())


@word("selector", "the objects inside another", [ringed], weight=0.6)
def enclosed(grid: Cells) -> Mask:
    return (grid > 0) & _union(grid, map(holes, objects(grid)))


@word("selector", "the figures of several colours", [patterned], weight=0.6)
def many_coloured(grid: Cells) -> Mask:
    return _union(grid, (piece for piece in pieces(grid > 0) if len(colours(grid[piece])) > 1))


@word("selector", "the figures that contain {colour}", [patterned], colour=INKS)
def holding(grid: Cells, colour: int) -> Mask:
    return _union(grid, (piece for piece in pieces(grid > 0) if colour in grid[piece]))


@word("selector", "the {sign} figure", [patterned], sign=_SIZES)
def figure_by_size(grid: Cells, sign: int) -> Mask:
    return _with_most(grid, pieces(grid > 0), lambda mask: sign * np.count_nonzero(mask))


_REGIONS: dict[str, Callable[..., Mask]] = {
    "the top half": lambda row, column, height, width: row < height // 2,
    "the bottom half": lambda row, column, height, width: row >= height - height // 2,
    "the left half": lambda row, column, height, width: column < width // 2,
    "the right half": lambda row, column, height, width: column >= width - width // 2,
    "every second row": lambda row, column, height, width: row % 2 == 1,
    "every second column": lambda row, column, height, width: column % 2 == 1,
    "the top row": lambda row, column, height, width: row == 0,
    "the bottom row": lambda row, column, height, width: row == height - 1,
    "the left column": lambda row, column, height, width: column == 0,
    "the right column": lambda row, column, height, width: column == width - 1,
    "the middle row": lambda row, column, height, width: 2 * row == height - 1,
    "the middle column": lambda row, column, height, width: 2 * column == width - 1,
}


@word("selector", "the cells in {region}", [noise], weight=2, region=_REGIONS)
def in_region(grid: Cells, region: Callable[..., Mask]) -> Mask:
    return (grid > 0) & region(*np.indices(grid.shape), *grid.shape)
