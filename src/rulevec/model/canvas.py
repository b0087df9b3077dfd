"""Placing grids on the canvas, and reading an answer off it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rulevec.tasks.grid import COLOURS, Grid, Shape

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


def draw_placement(
    rng: np.random.Generator, shapes: Sequence[Shape], canvas: int, max_scale: int = 0
) -> Placement:
    """VARC's random placement for grids that share it. A `max_scale` of 0 sets no cap."""
    room = longest_side(canvas)
    extent = [max(sides) for sides in zip(*shapes, strict=True)]
    scale = int(rng.integers(1, min(room // max(extent), max_scale or room), endpoint=True))
    top, left = (int(rng.integers(1, max(1, room - scale * n), endpoint=True)) for n in extent)
    return Placement(scale, top, left)


def paint(
    grids: Sequence[Grid],
    placements: Sequence[Placement],
    canvas: int,
    device: torch.device,
    *,
    border: bool = False,
) -> Tensor:  # (sample, row, column) symbols
    """Scale and place every grid in one gather. Targets get a border on the right and below."""
    cells = torch.frombuffer(bytearray().join(g.cells for g in grids), dtype=torch.uint8).to(device)
    geometry = [(*grid.shape, *place) for grid, place in zip(grids, placements, strict=True)]
    height, width, scale, top, left = torch.tensor(geometry, device=device).T[..., None, None]
    first_cell = (height * width).cumsum(0) - height * width

    y = torch.arange(canvas, device=device)[:, None] - top
    x = torch.arange(canvas, device=device) - left

    def covers(margin: int) -> Tensor:
        rows = (y >= 0) & (y < height * scale + margin)
        return torch.logical_and(rows, (x >= 0) & (x < width * scale + margin))

    inside = covers(0)
    colours = cells[(first_cell + y // scale * width + x // scale) * inside].long()
    outside = torch.where(covers(1), BORDER, BACKGROUND) if border else BACKGROUND
    return torch.where(inside, colours, outside)


def read_answer(
    logits: Tensor,  # (row, column, symbol)
    placement: Placement,
) -> tuple[Grid, float] | None:
    """The grid on a predicted canvas and its log-probability, or None if it has no border.

    The first border pixels along the top row and down the left column give the size. Each cell
    takes the colour that is most probable on average over its block of pixels.
    """
    scale, top, left = placement
    logits = logits[top:, left:]
    sides = []
    for edge in (logits[:, 0], logits[0]):
        borders = (edge.argmax(-1) == BORDER).nonzero()
        if not len(borders):
            return None
        # A border that is a pixel off still names the nearest whole number of cells.
        sides.append(min(int(borders[0]) + scale // 2, len(edge)) // scale)
    height, width = sides
    if not height or not width:
        return None
    pixels = logits[: height * scale, : width * scale, :COLOURS].softmax(-1)
    best = pixels.reshape(height, scale, width, scale, COLOURS).mean((1, 3)).max(-1)
    return Grid(best.indices.tolist()), float(best.values.log().sum())
