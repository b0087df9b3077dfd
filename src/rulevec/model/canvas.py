"""Placing grids on the canvas, and reading an answer off it."""

from collections.abc import Callable
from typing import NamedTuple, SupportsInt

import torch
from torch import Tensor

from rulevec.errors import RulevecError
from rulevec.tasks.grid import COLOURS, Grid, Shape, trusted_grid

BACKGROUND = 10
BORDER = 11
SYMBOLS = 12


class Placement(NamedTuple):
    """A whole scale factor, and the offset of the grid's first pixel."""

    scale: int
    top: int
    left: int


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


def extent(one: Shape, other: Shape) -> Shape:
    """The smallest shape that covers both."""
    (a, b), (c, d) = one, other
    return a if a > c else c, b if b > d else d


def draw_placement(
    integers: Callable[[int], SupportsInt], shape: Shape, canvas: int, max_scale: int = 0
) -> Placement:
    """VARC's random placement. `integers(n)` draws from `range(n)`; a `max_scale` of 0 is any."""
    room, (height, width) = longest_side(canvas), shape
    largest = room // (height if height > width else width)
    scale = 1 + int(integers(max_scale if 0 < max_scale < largest else largest))
    top = 1 + int(integers(room - scale * height or 1))
    return Placement(scale, top, 1 + int(integers(room - scale * width or 1)))


def paint(
    cells: Tensor,  # the cells of all grids, end to end
    grids: Tensor,  # (sample, input | target, first cell | row step | column step | height | width)
    growths: Tensor,  # (sample, input | target, zoom | tiles down | tiles across | frame)
    colours: Tensor,  # (sample, input | target, colour), each grid's recolouring
    placements: Tensor,  # (sample, scale | top | left)
    canvas: int,
) -> tuple[Tensor, Tensor]:  # inputs and targets, (sample, row, column) symbols
    """Turn, grow and place every grid in one gather. A target gets a border, right and below."""
    first, steps, sides = grids[..., None].split([1, 2, 2], dim=2)
    zoom, tiles, frame = growths[..., None].split([1, 2, 1], dim=2)
    scale, corner = placements[:, None, :1, None], placements[:, None, 1:, None]
    # The axes of these are (sample, input | target, row | column, pixel along it).
    pixel, rim = torch.arange(canvas, device=cells.device) - corner, frame.sign()
    cell = (pixel // scale - rim) // zoom
    offset = cell % sides.clamp(min=1) * steps
    length = (sides * zoom * tiles + 2 * rim) * scale

    def area(along: Tensor) -> Tensor:
        return along[..., 0, :, None] & along[..., 1, None, :]

    inside = area((pixel >= 0) & (pixel < length))
    index = first + offset[..., 0, :, None] + offset[..., 1, None, :]
    painted = colours.gather(2, cells[index].long().flatten(2)).view_as(index)
    painted = torch.where(area((cell >= 0) & (cell < sides * tiles)), painted, frame)
    inputs, targets = torch.where(inside, painted, BACKGROUND).unbind(1)
    border = area((pixel >= 0) & (pixel <= length) & (length > 0)) & ~inside
    return inputs, torch.where(border[:, 1], BORDER, targets)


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
    if shape is None:
        return None
    best = read_cells(logits, placement, shape).max(-1)
    cells = best.indices.byte().cpu().numpy().tobytes()
    return trusted_grid(shape, cells), float(best.values.log().sum())
