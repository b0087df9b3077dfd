"""What an output costs, in bits, under guesses that need no rule. A rule must do better."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.tasks.grid import COLOURS, Grid

Chances = NDArray[np.floating[Any]]

MIXTURE_ROUNDS = 200  # of expectation-maximisation


def guesses(source: Grid, target: Grid, outputs: Sequence[Grid]) -> Iterator[Chances]:
    """Yield the probability of each cell of `target` under each guess.

    The guesses are any colour, the colours of the other `outputs`, the colours of the input, and
    a copy of the input.
    """

    def by_colours(grid: Grid) -> Chances:
        counts = np.bincount(np.ravel(grid), minlength=COLOURS)
        return np.asarray(counts[np.asarray(target)] / len(grid.cells))

    yield np.full(target.shape, 1 / COLOURS)
    yield np.mean([by_colours(y) for y in outputs or [source]], axis=0)
    yield by_colours(source)
    yield np.equal(source, target) * 1.0 if source.shape == target.shape else by_colours(source)


def mixed(chances: Chances) -> Chances:  # (guess, cell) to (cell,)
    """Give each cell its probability under the best mixture of the guesses."""
    weights = np.full(len(chances), 1 / len(chances))
    for _ in range(MIXTURE_ROUNDS):
        weights *= (chances / (weights @ chances)).mean(axis=1)
    return np.asarray(weights @ chances)


def bits(chances: Chances) -> float:
    return float(-np.log2(chances).sum())
