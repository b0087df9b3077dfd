"""Drawing an input and its output for a rule."""

from bisect import bisect
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

import numpy as np
from numpy.random import Generator

from rulevec.family import actions, scenes, selectors, whole
from rulevec.family.words import LONGEST_SIDE, Cells, Rule, UndefinedError, background_of, require
from rulevec.tasks.grid import Grid

RECOLOURINGS = frozenset(whole.recolour)
_MAY_BE_PLAIN = frozenset((*actions.name_colour, *actions.count, *actions.crop))
"""The words whose output may be of one colour."""


def draw_pair(
    rule: Rule, rng: Generator, side: int = LONGEST_SIDE, tries: int = 12
) -> tuple[Grid, Grid] | None:
    """Draw a pair on which every word of the rule makes a difference, or give up with None."""
    for _ in range(tries):
        with suppress(UndefinedError):
            cells = _draw_input(rule, rng, side)
            return Grid(cells), Grid(_telling_output(rule, cells, side))
    return None


def _draw_input(rule: Rule, rng: Generator, side: int) -> Cells:
    low, high = [(3, 6), (5, 10), (9, 16), (15, 30)][weighted(rng, [0.3, 0.48, 0.19, 0.03])]
    height, width = rng.integers(low, high + 1, 2).clip(max=side).tolist()
    named = [colour for word in rule.words if (colour := word.run.keywords.get("colour"))]
    count = max(len(named), 1 + weighted(rng, [3, 5, 5, 3, 2, 1, 0.5, 0.5, 1.5]))
    others = (1 + rng.permutation(9)).tolist()
    palette = rng.permutation(list(dict.fromkeys([*named, *others]))[:count]).tolist()

    offered = [word.scenes for word in rule.words[:2] if word.scenes] or [scenes.ANY]
    choices = offered[rng.integers(len(offered))] if rng.random() < 0.9 else scenes.ANY
    scene = choices[rng.integers(len(choices))]
    cells = scene(rng, (height, height if rng.random() < 0.55 else width), palette)
    if rng.random() < 0.1 and others[-1] not in cells:  # a background that is not black
        cells = np.where(cells, cells, np.uint8(others[-1]))
        require(background_of(cells) == others[-1])
    return np.ascontiguousarray(cells, np.uint8)


def _telling_output(rule: Rule, cells: Cells, side: int) -> Cells:
    """Run the rule, and raise `UndefinedError` unless the pair shows each of its words at work."""
    first, plain = rule.words[0], cells * (cells != background_of(cells))
    require(plain.any())
    if first.kind == "selector" and first not in selectors.everything:
        require(0 < np.count_nonzero(first(plain)) < np.count_nonzero(plain))
    grids = [cells, *rule.steps(cells)]
    if rule.words != whole.identity:
        require(not any(map(np.array_equal, grids, grids[1:])))
    for word in rule.parts[-1]:
        require(word not in RECOLOURINGS or word.run.keywords["colour"] in grids[-2])
    require(np.ptp(grids[-1]) or _MAY_BE_PLAIN.intersection(rule.words))
    require(grids[-1].any() and max(*cells.shape, *grids[-1].shape) <= side)
    return grids[-1]


def weighted(rng: Generator, weights: Sequence[float]) -> int:
    """Draw an index by its weight. `rng.choice` takes five times as long."""
    ends = list(accumulate(weights))
    return bisect(ends, rng.random() * ends[-1])
