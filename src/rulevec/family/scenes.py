"""The inputs that rules are shown on. Each function is a `Scene`."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from rulevec.family.shapes import AROUND, SIDES, framed
from rulevec.family.words import Cells, Mask

Shape = tuple[int, int]
Palette = Sequence[int]


def noise(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """Random cells, of any density."""
    density = min(1.0, rng.uniform(0.1, 1.15))
    return _coloured(rng, rng.random(shape) < density, palette)


def dots(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """A few single cells."""
    grid = np.zeros(shape, np.uint8)
    for number in range(rng.integers(1, 3 + min(shape) // 2)):
        grid[rng.integers(shape[0]), rng.integers(shape[1])] = palette[number % len(palette)]
    return grid


def lined_up(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """Single cells, some of which have a partner in their row, column or diagonal."""
    grid = dots(rng, shape, palette)
    for cell in np.argwhere(grid):
        other = cell + rng.integers(2, max(shape)) * np.array(AROUND[rng.integers(8)])
        if (other >= 0).all() and (other < shape).all():
            grid[tuple(other)] = grid[tuple(cell)]
    return grid


def apart(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """Objects of one colour each, which do not touch."""
    return _objects(rng, shape, palette)


def crowded(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """Objects of one colour each, which may touch, or lie inside each other."""
    return _objects(rng, shape, palette, may_touch=True)


def patterned(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """Objects that do not touch, most of them of several colours."""
    return _objects(rng, shape, palette, mixed=True)


def bulky(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """Objects that are large enough to have an inside."""
    return _objects(rng, (max(shape[0], 5), max(shape[1], 5)), palette, least=3)


def ringed(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """Large objects, with specks inside and around them."""
    grid = bulky(rng, shape, palette)
    return np.where(grid, grid, _coloured(rng, rng.random(grid.shape) < 0.15, palette))


def side_by_side(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """Two equal fields of noise, perhaps with a line between them."""
    size = (min(shape[0], 9), min(shape[1], 7))
    inks = [[palette[0]], [palette[1 % len(palette)]]] if rng.random() < 0.8 else [palette] * 2
    fields = [_coloured(rng, rng.random(size) < rng.uniform(0.3, 0.7), ink) for ink in inks]
    line = np.full((size[0], rng.integers(2)), rng.integers(1, 10), np.uint8)
    return np.hstack([fields[0], line, fields[1]])


def stacked(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """Two such fields, one above the other."""
    return side_by_side(rng, shape, palette).T


def panelled(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """Equal panels between grid lines, each with a few cells of one colour."""
    counts, size = rng.integers(1, 3 + max(shape) // 6, 2), rng.integers(2, 5, 2)
    line = rng.choice([colour for colour in range(1, 10) if colour not in palette[:8]])
    grid: Cells = np.full(counts * (size + 1) - 1, line, np.uint8)
    for top in range(0, grid.shape[0], size[0] + 1):
        for left in range(0, grid.shape[1], size[1] + 1):
            cells = rng.random(size) < rng.uniform(-0.1, 0.7)
            grid[top : top + size[0], left : left + size[1]] = cells * rng.choice(palette[:8])
    return grid


def periodic(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """A repeated tile, with a part rubbed out."""
    height, width = max(shape[0], 6), max(shape[1], 6)
    period = (rng.integers(1, min(5, height // 2 + 1)), rng.integers(1, min(5, width // 2 + 1)))
    tile = _coloured(rng, np.ones(period, bool), palette)
    grid = np.tile(tile, (height, width))[:height, :width]
    for _ in range(rng.integers(1, 3)):
        top, left = rng.integers(height), rng.integers(width)
        grid[top : top + rng.integers(1, height), left : left + rng.integers(1, width)] = 0
    return grid


def blocks(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """Noise whose rows and columns are repeated, all alike or each its own number of times."""
    small = noise(rng, (2 + shape[0] // 4, 2 + shape[1] // 4), palette)
    if rng.random() < 0.6:
        factor = rng.integers(2, 4)
        return small.repeat(factor, 0).repeat(factor, 1)
    rows, columns = (rng.integers(1, 4, side) for side in small.shape)
    return small.repeat(rows, 0).repeat(columns, 1)


def small(rng: Generator, shape: Shape, palette: Palette) -> Cells:
    """Noise of two to five cells a side, which leaves room to enlarge it."""
    height = int(rng.integers(2, 6))
    return noise(rng, (height, height if rng.random() < 0.6 else int(rng.integers(2, 6))), palette)


ANY = (noise, noise, apart, crowded, patterned, dots)
OBJECTS = (apart, apart, crowded)


def _coloured(rng: Generator, mask: Mask, palette: Palette) -> Cells:
    return np.array(palette, np.uint8)[rng.integers(len(palette), size=mask.shape)] * mask


def _objects(
    rng: Generator,
    shape: Shape,
    palette: Palette,
    *,
    may_touch: bool = False,
    mixed: bool = False,
    least: int = 1,
) -> Cells:
    canvas = np.zeros((shape[0] + 2, shape[1] + 2), np.uint8)  # with a margin
    wanted, placed, mask = rng.integers(1, 4 + min(shape) // 3), 0, None
    for _ in range(4 * wanted):
        if mask is None or rng.random() < 0.8:  # otherwise the last shape comes again
            sides = [rng.integers(least, max(least, min(side // 2 + 1, 7)) + 1) for side in shape]
            mask = _figure(rng, int(sides[0]), int(sides[1]))
        height, width = mask.shape
        top, left = rng.integers(shape[0] - height + 1), rng.integers(shape[1] - width + 1)
        window = canvas[top : top + height + 2, left : left + width + 2]
        if (window[framed(mask)] if may_touch else window).any():
            continue
        first = palette[placed] if placed < len(palette) else rng.choice(palette)
        inks = [first, first, *rng.choice(palette, 2)] if mixed and rng.random() < 0.8 else [first]
        window[1:-1, 1:-1] += _coloured(rng, mask, inks)
        placed += 1
        if placed == wanted:
            break
    return canvas[1:-1, 1:-1]


def _figure(rng: Generator, height: int, width: int) -> Mask:
    """A cell, a rectangle, a ring, two crossing lines, or a blob."""
    mask, chance = np.ones((height, width), bool), rng.random()
    if chance < 0.1:
        return mask[:1, :1]
    if chance < 0.38:
        return mask
    if chance < 0.58:
        mask[1:-1, 1:-1] = False
        if min(height, width) > 2 and rng.random() < 0.25:
            mask[:: height - 1, :: width - 1] = False
        return mask
    mask[:] = False
    row, column = int(rng.integers(height)), int(rng.integers(width))
    if chance < 0.72:
        mask[row] = mask[:, column] = True
        return mask
    ways = list(SIDES.values())
    for way in rng.integers(4, size=2 * height * width).tolist():
        mask[row, column] = True
        row = min(max(row + ways[way][0], 0), height - 1)
        column = min(max(column + ways[way][1], 0), width - 1)
    return mask
