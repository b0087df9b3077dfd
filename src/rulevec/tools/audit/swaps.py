"""Pairs whose input and output have changed places."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from rulevec.tasks.grid import Grid
from rulevec.tasks.overlap import Example
from rulevec.tools.audit.rivals import reproduces
from rulevec.ttt.fitted import Fitted

_FEWEST = 3  # pairs; of two, either could be the swapped one


def find_swaps(
    left_out: Sequence[tuple[Fitted, Example]], reproduced: Sequence[bool]
) -> list[int] | None:
    """Their numbers, or None where there is no telling. Each pair comes with a fit that lacks it.

    One is swapped if that fit leads from its output to its input, or if its traits are reversed.
    """
    pairs, found, is_clear = [pair for _, pair in left_out], [], len(left_out) > 1
    for number, (fit, (source, target)) in enumerate(left_out):
        if reproduced[number]:
            continue
        if len(pairs) < _FEWEST:
            return None
        backwards = runs_backwards((source, target), pairs[:number] + pairs[number + 1 :])
        if backwards or (
            reproduces(fit, [(target, source)]) and not reproduces(fit, [(source, target)])
        ):
            found.append(number)
        is_clear &= backwards is not None
    return found if found or is_clear else None


def runs_backwards(pair: Example, others: Sequence[Example]) -> bool | None:
    """Whether it does the reverse of all that the others share. None if they share nothing."""
    common = set.intersection(*(set(_traits(*other)) for other in others))
    if not common:
        return None
    return common.isdisjoint(_traits(*pair)) and common.issubset(_traits(*reversed(pair)))


def _traits(source: Grid, target: Grid) -> Iterator[Hashable]:
    """What a pair does, of the things that have a direction."""
    if len(source.cells) != len(target.cells):
        yield "grows" if len(target.cells) > len(source.cells) else "shrinks"
    before, after = set(source.cells), set(target.cells)
    yield from (("adds", colour) for colour in after - before)
    yield from (("drops", colour) for colour in before - after)
    if source.shape == target.shape:
        x, y = np.asarray(source), np.asarray(target)
        for name, grid in (("paints over", x), ("paints in", y)):
            if len(colours := np.unique(grid[x != y])) == 1:
                yield name, int(colours[0])
