"""The words that change the whole grid: its layout, its turn, its size and its colours."""

from collections.abc import Callable
from functools import reduce
from itertools import product

import numpy as np

from rulevec.family.scenes import (
    ANY,
    OBJECTS,
    blocks,
    dots,
    noise,
    panelled,
    patterned,
    periodic,
    side_by_side,
    small,
    stacked,
)
from rulevec.family.shapes import SIDES, Offset, colours, main_colour, offsets, over, panels
from rulevec.family.words import COLOURS, INKS, Cells, Mask, UndefinedError, require, word

Change = Callable[[Cells], Cells]

_EDGES = {"top": (-1, 0), "bottom": (1, 0), "left": (0, -1), "right": (0, 1)}
_HALVES = (side_by_side, stacked)
_SPLITS = {"left and right": 1, "top and bottom": 0}


def _seen_from(grid: Cells, side: Offset) -> Cells:
    """A view of the grid with that side on top. Writing to it changes the grid."""
    return (grid.T if side[1] else grid)[:: -sum(side)]


def _halves(grid: Cells, axis: int) -> tuple[Cells, Cells]:
    """Without the middle line, if there is one."""
    length = grid.shape[axis]
    first, _, second = np.split(grid, [length // 2, length - length // 2], axis)
    return first, second


@word("layout", "leave the grid as it is", weight=0.6)
def identity(grid: Cells) -> Cells:
    return grid


@word("layout", "roll the grid {offset}", weight=3, offset=offsets(3, 1))
def roll(grid: Cells, offset: Offset) -> Cells:
    return np.roll(grid, offset, (0, 1))


@word("layout", "let every cell fall {side}", (noise, noise, dots, patterned), 3, side=SIDES)
def gravity(grid: Cells, side: Offset) -> Cells:
    view = _seen_from(grid, side)
    view[:] = np.take_along_axis(view, np.argsort(view == 0, 0, kind="stable"), 0)
    return grid


_SYMMETRIES: dict[str, tuple[Change, ...]] = {
    "left to right": (np.fliplr,),
    "top to bottom": (np.flipud,),
    "both ways": (np.fliplr, np.flipud),
    "about the diagonal": (np.transpose,),
    "under a half turn": (np.flip,),
    "under a quarter turn": (np.flip, np.rot90),
}


@word("layout", "complete the symmetry {changes}", weight=3, changes=_SYMMETRIES)
def symmetrise(grid: Cells, changes: tuple[Change, ...]) -> Cells:
    for change in changes:
        require(change(grid).shape == grid.shape)
        grid = over(grid, change(grid))
    return grid


@word("layout", "reflect the {side} half onto the other", weight=1.5, side=_EDGES)
def reflect(grid: Cells, side: Offset) -> Cells:
    view = _seen_from(grid, side)
    view[::-1][: len(view) // 2] = view[: len(view) // 2]
    return grid


@word("layout", "exchange the {axis} halves", axis=_SPLITS)
def exchange_halves(grid: Cells, axis: int) -> Cells:
    first, second = _halves(grid, axis)
    first[:], second[:] = second.copy(), first.copy()
    return grid


@word("layout", "repeat the {side} edge across the grid", [noise], weight=0.7, side=_EDGES)
def smear(grid: Cells, side: Offset) -> Cells:
    view = _seen_from(grid, side)
    view[:] = view[0]
    return grid


@word("layout", "crop to the {side} half", (noise, *_HALVES), weight=1.5, side=_EDGES)
def crop_half(grid: Cells, side: Offset) -> Cells:
    return _halves(grid, abs(side[1]))[sum(side) > 0]


_CORNERS = {"top left": (0, 0), "top right": (0, 1), "bottom left": (1, 0), "bottom right": (1, 1)}
_SQUARES = {"quarter": 0, "2 by 2 cells": 2, "3 by 3 cells": 3}


@word("layout", "crop to the {corner} {side}", [noise], weight=2, corner=_CORNERS, side=_SQUARES)
def crop_corner(grid: Cells, corner: tuple[int, int], side: int) -> Cells:
    height, width = (side or length // 2 for length in grid.shape)
    rows = slice(-height, None) if corner[0] else slice(height)
    return grid[rows, slice(-width, None) if corner[1] else slice(width)]


@word("layout", "trim the border", weight=0.7)
def trim(grid: Cells) -> Cells:
    return grid[1:-1, 1:-1]


_LOGIC: dict[str, Callable[[Mask, Mask], Mask]] = {
    "both": np.logical_and,
    "one or both": np.logical_or,
    "exactly one": np.logical_xor,
    "neither": lambda first, second: ~(first | second),
}


_MARK = "mark in {ink} the cells that are set in {logic} of the "


@word("layout", _MARK + "left and right halves", [side_by_side], weight=2, logic=_LOGIC, ink=INKS)
def combine_across(grid: Cells, logic: Callable[[Mask, Mask], Mask], ink: int) -> Cells:
    return logic(*(half > 0 for half in _halves(grid, 1))) * np.uint8(ink)


@word("layout", _MARK + "top and bottom halves", [stacked], weight=2, logic=_LOGIC, ink=INKS)
def combine_down(grid: Cells, logic: Callable[[Mask, Mask], Mask], ink: int) -> Cells:
    return logic(*(half > 0 for half in _halves(grid, 0))) * np.uint8(ink)


@word("layout", "lay the {side} half over the other", _HALVES, weight=1.5, side=_EDGES)
def overlay(grid: Cells, side: Offset) -> Cells:
    return over(*_halves(grid, abs(side[1]))[:: -sum(side)])


@word("layout", "crop to the {sign} panel", [panelled], sign={"fullest": 1, "emptiest": -1})
def pick_panel(grid: Cells, sign: int) -> Cells:
    found = [grid[panel] for row in panels(grid) for panel in row]
    counts = [sign * np.count_nonzero(panel) for panel in found]
    require(counts.count(max(counts)) == 1)
    return found[counts.index(max(counts))]


@word("layout", "lay the panels over each other", [panelled], weight=0.6)
def overlay_panels(grid: Cells) -> Cells:
    return reduce(over, (grid[panel] for row in panels(grid) for panel in row))


def _colour_of(panel: Cells) -> int:
    return main_colour(panel) if panel.any() else 0


@word("layout", "fill each panel with its colour", [panelled], weight=0.6)
def fill_panels(grid: Cells) -> Cells:
    for row in panels(grid):
        for panel in row:
            grid[panel] = _colour_of(grid[panel])
    return grid


@word("layout", "shrink each panel to one cell", [panelled], weight=0.6)
def shrink_panels(grid: Cells) -> Cells:
    return np.array([[_colour_of(grid[panel]) for panel in row] for row in panels(grid)], np.uint8)


@word("layout", "continue the pattern into its gaps", [periodic], weight=2)
def repair(grid: Cells) -> Cells:
    height, width = grid.shape
    rows, columns = np.indices(grid.shape)
    periods = product(range(1, height // 2 + 1), range(1, width // 2 + 1))
    for period in sorted(periods, key=np.prod)[:40]:
        tile, places = np.zeros(period, np.uint8), (rows % period[0], columns % period[1])
        np.maximum.at(tile, places, grid)
        if tile.all() and np.array_equal(over(grid, tile[places]), tile[places]):
            return np.asarray(tile[places])
    raise UndefinedError


@word("layout", "drop the empty rows and columns", (dots, *OBJECTS))
def squeeze(grid: Cells) -> Cells:
    return grid[grid.any(1)][:, grid.any(0)]


@word("layout", "merge equal neighbouring rows and columns", [blocks])
def merge(grid: Cells) -> Cells:
    for _ in range(2):
        grid = grid[np.r_[True, (grid[1:] != grid[:-1]).any(1)]].T
    return grid


@word("layout", "shrink the grid {factor}", [blocks], 1.5, factor={"to a half": 2, "to a third": 3})
def shrink(grid: Cells, factor: int) -> Cells:
    require(not any(side % factor for side in grid.shape))
    squares = grid.reshape(len(grid) // factor, factor, -1, factor)
    require((squares == squares[:, :1, :, :1]).all())
    return grid[::factor, ::factor]


_LINES: dict[str, Callable[..., Mask]] = {
    "the border": lambda r, c, height, width: (r % (height - 1) == 0) | (c % (width - 1) == 0),
    "the falling diagonal": lambda r, c, height, width: r == c,
    "the rising diagonal": lambda r, c, height, width: r + c == height - 1,
    "the corners": lambda r, c, height, width: (r % (height - 1) == 0) & (c % (width - 1) == 0),
    "a cross through the middle": lambda r, c, height, width: (
        (r == height // 2) | (c == width // 2)
    ),
}


@word("layout", "draw {line} in {ink}", weight=2, line=_LINES, ink=INKS)
def draw(grid: Cells, line: Callable[..., Mask], ink: int) -> Cells:
    require(min(grid.shape) > 1)
    grid[line(*np.indices(grid.shape), *grid.shape)] = ink
    return grid


@word("layout", "paint the empty rows and columns {ink}", (dots, *OBJECTS), weight=0.7, ink=INKS)
def mark_empty(grid: Cells, ink: int) -> Cells:
    grid[~grid.any(1, keepdims=True) | ~grid.any(0)] = ink
    return grid


_TURNS: dict[str, Change] = {
    "mirror left to right": np.fliplr,
    "mirror top to bottom": np.flipud,
    "transpose the grid": np.transpose,
    "mirror about the rising diagonal": lambda grid: np.flip(grid).T,
    "turn the grid a quarter clockwise": lambda grid: np.rot90(grid, -1),
    "turn the grid a quarter anticlockwise": np.rot90,
    "turn the grid by a half": np.flip,
}


@word("turn", "{change}", change=_TURNS)
def turn(grid: Cells, change: Change) -> Cells:
    return change(grid)


_SMALL = (small, small, small, *ANY)
_TIMES = {
    "2 times": (2, 2),
    "3 times": (3, 3),
    "2 times across": (1, 2),
    "2 times down": (2, 1),
    "3 times across": (1, 3),
    "3 times down": (3, 1),
}


@word("size", "zoom {times}", _SMALL, weight=3, times=_TIMES)
def zoom(grid: Cells, times: tuple[int, int]) -> Cells:
    return grid.repeat(times[0], 0).repeat(times[1], 1)


@word("size", "zoom by the number of colours", [small], weight=0.4)
def zoom_by_colours(grid: Cells) -> Cells:
    return grid.repeat(len(colours(grid)), 0).repeat(len(colours(grid)), 1)


@word("size", "tile the grid {times}", _SMALL, weight=3, times=_TIMES)
def tile(grid: Cells, times: tuple[int, int]) -> Cells:
    return np.tile(grid, times)


_UNFOLDINGS = {name: (side,) for name, side in SIDES.items()}
_UNFOLDINGS_BOTH = {"right and down": ((0, 1), (1, 0)), "left and up": ((0, -1), (-1, 0))}


@word("size", "add a mirror image {sides}", _SMALL, weight=3, sides=_UNFOLDINGS | _UNFOLDINGS_BOTH)
def add_mirror(grid: Cells, sides: tuple[Offset, ...]) -> Cells:
    for side in sides:
        axis = abs(side[1])
        grid = np.concatenate([grid, np.flip(grid, axis)][:: sum(side)], axis)
    return grid


@word("size", "tile the grid with its four turns", [small], weight=0.5)
def pinwheel(grid: Cells) -> Cells:
    require(grid.shape[0] == grid.shape[1])
    return np.block([[grid, np.rot90(grid, -1)], [np.rot90(grid), np.flip(grid)]])


@word("size", "put a copy of the grid in each of its cells", [small], weight=0.7)
def fractal(grid: Cells) -> Cells:
    return np.kron(grid > 0, grid).astype(np.uint8)


@word("size", "frame the grid in {ink}", weight=2, ink={"its background": 0, **INKS})
def frame(grid: Cells, ink: int) -> Cells:
    return np.pad(grid, 1, constant_values=ink)


@word("size", "frame the grid in its edges' colours", _SMALL, weight=0.4)
def extend(grid: Cells) -> Cells:
    return np.pad(grid, 1, "edge")


@word("size", "space the cells out", _SMALL, weight=0.4)
def space(grid: Cells) -> Cells:
    return np.kron(grid, [[1, 0], [0, 0]]).astype(np.uint8)


@word("colour", "turn {colour} into {ink}", weight=8, colour=COLOURS, ink=COLOURS)
def _recolour(grid: Cells, colour: int, ink: int) -> Cells:
    return np.where(grid == colour, np.uint8(ink), grid)


recolour = tuple(w for w in _recolour if w.run.keywords["colour"] != w.run.keywords["ink"])


@word("colour", "exchange black and the commonest other colour")
def invert(grid: Cells) -> Cells:
    colour = main_colour(grid)
    return np.where((grid == 0) | (grid == colour), colour - grid, grid).astype(np.uint8)


@word("colour", "exchange the grid's two colours", weight=0.7)
def exchange(grid: Cells) -> Cells:
    require(len(both := colours(grid)) == 2)
    return np.where(grid, sum(both) - grid, 0).astype(np.uint8)
