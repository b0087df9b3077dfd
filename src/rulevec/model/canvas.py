"""Placing a pair on the canvas, and reading an answer off it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rulevec.errors import RulevecError
from rulevec.tasks.grid import COLOURS, Grid, Shape, trusted_grid
from rulevec.tasks.variants import IDENTITY, Variant

BACKGROUND, BORDER, SYMBOLS = 10, 11, 12  # the symbols 0 to 9 are the colours


class Placement(NamedTuple):
    """A whole scale factor, and the offset of the grid's first pixel."""

    scale: int
    top: int
    left: int


class Sample(NamedTuple):
    """A placed pair, and the row of the embedding that is to explain it."""

    input: Grid
    target: Grid
    placement: Placement
    row: int
    variant: Variant = IDENTITY
    """Applied to the grids as they are painted."""


def longest_side(canvas: int) -> int:
    """The longest grid that fits: one pixel goes to the offset and one to the border."""
    return canvas - 2


def check_fits(grid: Grid, place: str, canvas: int) -> None:
    limit = longest_side(canvas)
    if max(grid.shape) > limit:
        raise RulevecError(
            f"{place} is {grid.shape[0]}×{grid.shape[1]}, but this model's canvas of {canvas} "
            f"holds at most {limit}×{limit}; use a model with a larger canvas"
        )


def place(
    x: Grid,
    y: Grid,
    row: int,
    rng: np.random.Generator,
    canvas: int,
    max_scale: int,  # 0 for any
    variant: Variant = IDENTITY,
) -> Sample:
    """VARC's random placement: one scale and one offset for both grids."""
    shape = tuple(map(max, x.shape, y.shape))
    room, (height, width) = longest_side(canvas), shape[::-1] if variant.transpose else shape
    largest = room // max(height, width)
    scale = 1 + int(rng.integers(min(max_scale or largest, largest)))
    top = 1 + int(rng.integers(room - scale * height or 1))
    left = 1 + int(rng.integers(room - scale * width or 1))
    return Sample(x, y, Placement(scale, top, left), row, variant)


def paint(sample: Sample, canvas: int) -> NDArray[np.int64]:  # (input | target, row, column)
    """The target gets a border on its right and below, which is how a backbone states a size."""
    scale, top, left = sample.placement
    canvases = np.full((2, canvas, canvas), BACKGROUND)
    for painted, grid, border in zip(canvases, (sample.input, sample.target), (0, 1), strict=True):
        pixels = np.asarray(sample.variant.apply(grid)).repeat(scale, 0).repeat(scale, 1)
        pixels = np.pad(pixels, (0, border), constant_values=BORDER)
        painted[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
    return canvases


def read_shape(logits: Tensor, placement: Placement) -> Shape | None:  # (row, column, symbol)
    """An answer's size, from the first border pixels along its top row and down its left column."""
    scale, top, left = placement
    sides = []
    for edge in (logits[top:, left], logits[top, left:]):
        symbols = edge.argmax(-1).tolist()
        if BORDER not in symbols:
            return None
        # A border that is a pixel off still names the nearest whole number of cells.
        sides.append(min(symbols.index(BORDER) + scale // 2, len(symbols)) // scale)
    height, width = sides
    return (height, width) if height and width else None


def read_cells(logits: Tensor, placement: Placement, shape: Shape) -> Tensor:
    """The probabilities (row, column, colour) of each cell, averaged over its block of pixels."""
    (scale, top, left), (height, width) = placement, shape
    pixels = logits[top : top + height * scale, left : left + width * scale, :COLOURS].softmax(-1)
    return pixels.reshape(height, scale, width, scale, COLOURS).mean((1, 3))


def read_answer(logits: Tensor, placement: Placement) -> tuple[Grid, float] | None:
    """The grid on a predicted canvas and its log-probability, or None if it has no border."""
    shape = read_shape(logits, placement)
    if shape is None or not logits.sum().isfinite():
        return None
    best = read_cells(logits, placement, shape).max(-1)
    cells = bytes(best.indices.flatten().tolist())
    return trusted_grid(shape, cells), float(best.values.log().sum())
