"""Families of tasks in which two rules agree on some inputs and part on the others."""

from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rulevec import Grid, Pair, Task

Cells = NDArray[Any]
Random = np.random.Generator


class Family(NamedTuple):
    first: Callable[[Cells], Cells]
    second: Callable[[Cells], Cells]
    draw: Callable[[Random], Cells]
    agreeing: Callable[[Cells], Cells] = lambda grid: grid
    """Makes of a drawn input one on which the rules are likely to agree."""


def dense(rng: Random, colours: int = 9) -> Cells:
    side = rng.integers(3, 5)
    return rng.choice(rng.permutation(range(1, 10))[:colours], (side, side))


def sparse(rng: Random) -> Cells:
    grid = rng.integers(1, 10, (5, 5)) * (rng.random((5, 5)) < 0.3)
    return grid * (np.arange(5) < 4)[:, None]


def blue_and_red(rng: Random) -> Cells:
    return rng.choice([0, 1, 2], (5, 5), p=[0.5, 0.3, 0.2])


def one_block(rng: Random) -> Cells:
    grid, (top, left) = np.zeros((6, 6), int), rng.integers(0, 4, 2)
    grid[top : top + 3, left : left + 3] = dense(rng, 3)[:3, :3]
    return grid


def two_blocks(rng: Random) -> Cells:
    """One is red."""
    grid = np.zeros((7, 7), int)
    for left, colour in zip((0, 4), rng.permutation([2, rng.integers(3, 10)]), strict=True):
        top, (height, width) = rng.integers(0, 4), rng.integers(1, 4, 2)
        grid[top : top + height, left : left + width] = colour
    return grid


def specks(rng: Random) -> Cells:
    """A block, and single cells of one colour, which may be the block's."""
    grid, (top, left) = np.zeros((7, 7), int), rng.integers(0, 5, 2)
    grid[::2, ::2] = rng.choice([5, 8]) * (rng.random((4, 4)) < 0.5)
    grid[max(0, top - 1) : top + 4, max(0, left - 1) : left + 4] = 0
    grid[top : top + 3, left : left + 3] = 8
    return grid


def halves(rng: Random) -> Cells:
    left, right = rng.random((2, 4, 3)) < 0.4
    return np.hstack([left, np.full((4, 1), 5), right])


def crop(grid: Cells, mask: Cells) -> Cells:
    return grid[ndimage.find_objects(mask.astype(int))[0]]


def commonest(cells: Cells) -> int:
    return int(np.bincount(cells[cells > 0]).argmax())


def fall(grid: Cells) -> Cells:
    return np.take_along_axis(grid, np.argsort(grid > 0, axis=0, kind="stable"), axis=0)


def without_specks(grid: Cells) -> Cells:
    return grid * ndimage.binary_opening(grid, np.ones((2, 2)))


def enlarged(grid: Cells, factor: int) -> Cells:
    return grid.repeat(factor, 0).repeat(factor, 1)


def kaleidoscope(grid: Cells) -> Cells:
    return np.block([[grid, grid[:, ::-1]], [grid[::-1], grid[::-1, ::-1]]])


def symmetric(*turns: Callable[[Cells], Cells]) -> Callable[[Cells], Cells]:
    def make(grid: Cells) -> Cells:
        places = np.arange(grid.size).reshape(grid.shape)
        for turn in turns:
            places = np.minimum(places, turn(places))
        return grid.ravel()[places]

    return make


def half_turn(grid: Cells) -> Cells:
    return grid[::-1, ::-1]


TUNING = {
    "mirror, half turn": Family(np.fliplr, half_turn, dense, symmetric(np.flipud)),
    "fall, one step down": Family(
        fall, lambda g: np.roll(g, 1, 0), sparse, lambda g: np.outer(np.arange(5) == 3, g.max(0))
    ),
    "repeat, add the mirror image": Family(
        lambda g: np.hstack([g, g]),
        lambda g: np.hstack([g, np.fliplr(g)]),
        dense,
        symmetric(np.fliplr),
    ),
    "recolour all, recolour blue": Family(
        lambda g: 5 * (g > 0),
        lambda g: np.where(g == 1, 5, g),
        blue_and_red,
        lambda g: g.clip(0, 1),
    ),
    "cut out the object, the corner": Family(
        lambda g: crop(g, g > 0), lambda g: g[:3, :3], one_block
    ),
    "one diagonal's mirror, the other's": Family(
        np.transpose, lambda g: half_turn(g).T, dense, symmetric(half_turn)
    ),
    "flip, quarter turn": Family(np.flipud, np.rot90, dense, symmetric(np.transpose)),
    "tile, kaleidoscope": Family(
        lambda g: np.tile(g, (2, 2)), kaleidoscope, dense, symmetric(np.fliplr, np.flipud)
    ),
    "commonest colour, the centre's": Family(
        lambda g: np.full_like(g, commonest(g)),
        lambda g: np.full_like(g, g[1, 1]),
        lambda rng: dense(rng, 3)[:3, :3],
    ),
    "or, exclusive or": Family(
        lambda g: 3 * (g[:, :3] | g[:, 4:]), lambda g: 3 * (g[:, :3] ^ g[:, 4:]), halves
    ),
    "largest object, red object": Family(
        lambda g: crop(g, g == commonest(g)), lambda g: crop(g, g == 2), two_blocks
    ),
    "erase specks, erase grey": Family(without_specks, lambda g: g * (g != 5), specks),
}
HELD_OUT = {
    "quarter turn left, right": Family(
        np.rot90, lambda g: np.rot90(g, -1), dense, symmetric(half_turn)
    ),
    "enlarge twice, by the number of colours": Family(
        lambda g: enlarged(g, 2),
        lambda g: enlarged(g, len(np.unique(g))),
        lambda rng: dense(rng, rng.integers(2, 4))[:3, :3],
    ),
    "fall, flip": Family(fall, np.flipud, sparse, lambda g: np.outer(np.arange(5) == 0, g.max(0))),
    "left half, right half": Family(
        lambda g: g[:, :3],
        lambda g: g[:, 3:],
        lambda rng: rng.integers(1, 10, (3, 6)),
        lambda g: np.tile(g[:, :3], 2),
    ),
    "and, the left alone": Family(
        lambda g: 2 * (g[:, :3] & g[:, 4:]), lambda g: 2 * g[:, :3], halves
    ),
    "keep the middle column, keep red": Family(
        lambda g: g * (np.arange(5) == 2),
        lambda g: g * (g == 2),
        blue_and_red,
        lambda g: np.where(np.arange(5) == 2, 2, 1) * (g > 0),
    ),
    "keep the commonest colour, keep red": Family(
        lambda g: np.where(g == commonest(g), g, 5),
        lambda g: np.where(g == 2, g, 5),
        lambda rng: rng.choice([1, 2, 3], (3, 3), p=rng.permutation([0.6, 0.2, 0.2])),
    ),
}


class Case(NamedTuple):
    ambiguous: Task
    plain: Task
    """The same test input, with demonstrations that only one of the rules fits."""
    answers: tuple[Grid, Grid]


def cases(family: Family, seed: int) -> Iterator[Case]:
    rng, rules = np.random.default_rng(seed), (family.first, family.second)

    def inputs(number: int, agree: bool) -> list[Cells]:
        drawn = (family.agreeing(family.draw(rng)) if agree else family.draw(rng) for _ in count())
        wanted = (g for g in drawn if np.array_equal(rules[0](g), rules[1](g)) == agree)
        return list(islice(wanted, number))

    for number in count():
        rule, (test,) = rules[number % 2], inputs(1, False)
        ambiguous, plain = (
            Task(str(number), [Pair(g, rule(g)) for g in inputs(3, agree)], [Pair(test)])
            for agree in (True, False)
        )
        yield Case(ambiguous, plain, (Grid(rules[0](test)), Grid(rules[1](test))))
