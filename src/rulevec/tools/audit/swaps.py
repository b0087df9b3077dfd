"""Demonstrations whose input and output have changed places."""

from collections.abc import Sequence

from rulevec.tasks.overlap import Example
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.rivals import reproduces

MIN_DEMONSTRATIONS = 3  # of two, either could be the swapped one


def find_swaps(left_out: Sequence[tuple[Fitted, Example]]) -> list[int]:
    """The numbers of the pairs that run backwards under a fit to the other pairs."""
    if len(left_out) < MIN_DEMONSTRATIONS:
        return []
    pairs = [pair for _, pair in left_out]
    return [
        n
        for n, (fit, pair) in enumerate(left_out)
        if _is_swapped(pair, fit, pairs[:n] + pairs[n + 1 :])
    ]


def _is_swapped(pair: Example, fit: Fitted, others: Sequence[Example]) -> bool:
    """A rule that is its own inverse also runs the other pairs backwards, so it shows nothing."""
    source, target = pair
    return (
        not reproduces(fit, [pair], attempts=2)
        and reproduces(fit, [*others, (target, source)])
        and not any(reproduces(fit, [(y, x)]) for x, y in others if x != y)
    )
