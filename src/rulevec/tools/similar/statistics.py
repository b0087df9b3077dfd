"""What can be counted on a task's demonstrations without a model: how its grids look.

Libraries store these numbers, so a change needs a new format version.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from rulevec.tasks.grid import COLOURS
from rulevec.tasks.task import Demonstrations

Cells = NDArray[Any]

_AROUND = np.ones((3, 3), bool)

# The mean and the standard deviation of each count over the training tasks of ARC-AGI-1.
USUAL = np.concatenate(
    [
        [4.39, 1.16, 0.29, 1.7, 0.33, 0.12],  # the input
        [3.98, 1.13, 0.45, 1.67, 0.43, 0.2],  # the output
        [-0.41, -0.03, 0.16, -0.03, 0.1, 0.08],  # their difference
        [0.66, 0.09, 0.25, 0.08, 0.06, 0.07],  # sizes
        [0.33, 0.37, 0.07],  # colours
        [0.29, 0.42, 0.09, 0.14, 0.24, 0.03, 0.02, 0.17, 0.02],  # changes
    ]
)
SPREAD = np.concatenate(
    [
        [1.16, 0.42, 0.2, 0.87, 0.24, 0.24],  # the input
        [1.33, 0.4, 0.27, 0.8, 0.27, 0.31],  # the output
        [1.23, 0.41, 0.25, 0.81, 0.27, 0.33],  # their difference
        [0.47, 0.29, 0.44, 0.27, 0.23, 0.24],  # sizes
        [0.47, 0.48, 0.24],  # colours
        [0.27, 0.44, 0.21, 0.3, 0.31, 0.14, 0.07, 0.23, 0.08],  # changes
    ]
)


def statistics(demonstrations: Demonstrations) -> NDArray[np.float32]:
    """How unusual each count is, from -1 to 1, so that no rare one outweighs the rest."""
    scaled: NDArray[np.float32] = np.tanh((counts(demonstrations) - USUAL) / (2 * SPREAD))
    return scaled.astype(np.float32)


def counts(demonstrations: Demonstrations) -> Cells:
    """The counts, averaged over the pairs. The background is an input's most common colour."""
    rows = []
    for pair in demonstrations.pairs:
        x, y = map(np.asarray, pair)
        ground = int(_histogram(x).argmax())
        before, after = np.array([_looks(x, ground), _looks(y, ground)])
        both = [*_sizes(x, y), *_colours(x, y), *_changes(x, y, ground)]
        rows.append([*before, *after, *(after - before), *both])
    means: Cells = np.mean(rows, axis=0)
    return means


def _looks(grid: Cells, ground: int) -> list[float]:
    """Area, colours, fullness, objects, symmetry, and lines from edge to edge."""
    colours = np.unique(grid)
    objects = sum(ndimage.label(grid == c, _AROUND)[1] for c in colours if c != ground)
    filled = grid != ground
    mirrored = [(grid == np.flip(grid, axis))[filled].sum() for axis in (0, 1)]
    lines = [((g == g[:1]).all(0) & (g[0] != ground)).any() for g in (grid, grid.T)]
    return [
        np.log(grid.size),
        np.log(len(colours)),
        filled.mean(),
        np.log1p(objects),
        np.mean(mirrored) / max(1, filled.sum()),
        np.mean(lines),
    ]


def _sizes(x: Cells, y: Cells) -> Iterator[float]:
    """Whether the output is as large as the input, larger or smaller.

    If the sizes differ, also whether one grid holds the other, and whether the input's sides are
    multiples of the output's.
    """
    yield from (x.shape == y.shape, y.size > x.size, y.size < x.size)
    yield x.shape != y.shape and _holds(x, y)
    yield x.shape != y.shape and _holds(y, x)
    yield x.shape != y.shape and not np.mod(x.shape, y.shape).any()


def _colours(x: Cells, y: Cells) -> Iterator[float]:
    """Whether a colour appears or vanishes, and whether cells only change places."""
    before, after = _histogram(x), _histogram(y)
    yield from (after[before == 0].any(), before[after == 0].any(), (before == after).all())


def _changes(x: Cells, y: Cells, ground: int) -> list[float]:
    """How many cells change, and the shares of them of each kind. All 0 if the size changes."""
    y = y if x.shape == y.shape else x
    changed, filled = x != y, x != ground
    same = np.pad(np.where(changed, y.astype(int), -1), 1, constant_values=-1)

    def in_line(down: int, across: int) -> Cells:
        back, forth = (np.roll(same, (k * down, k * across), (0, 1)) for k in (-1, 1))
        between: Cells = (back == same) & (forth == same)
        return between[1:-1, 1:-1]

    rows, columns = in_line(0, 1), in_line(1, 0)
    kinds = [
        ~filled,  # drawn
        y == ground,  # erased
        filled & (y != ground),  # recoloured
        ~filled & ndimage.binary_dilation(filled, _AROUND),  # beside an object
        ~filled & ndimage.binary_fill_holes(filled),  # inside one
        rows & columns,  # in an area
        rows ^ columns,  # in a straight line
        (in_line(1, 1) | in_line(1, -1)) & ~rows & ~columns,  # in a diagonal
    ]
    shares = [kind[changed].sum() / max(1, changed.sum()) for kind in kinds]
    return [np.sqrt(changed.mean()), *shares]


def _histogram(grid: Cells) -> Cells:
    cells: Cells = np.bincount(grid.ravel(), minlength=COLOURS)
    return cells


def _holds(whole: Cells, part: Cells) -> bool:
    fits = part.shape[0] <= whole.shape[0] and part.shape[1] <= whole.shape[1]
    return fits and bool((sliding_window_view(whole, part.shape) == part).all((2, 3)).any())
