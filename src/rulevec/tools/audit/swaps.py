"""Demonstrations whose input and output have changed places."""

from collections.abc import Sequence

from rulevec.tasks.overlap import Example
from rulevec.tools.audit.rivals import reproduces
from rulevec.ttt.fitted import Fitted

MIN_DEMONSTRATIONS = 3  # of two, either could be the swapped one


def find_swaps(left_out: Sequence[tuple[Fitted, Example]]) -> list[int]:
    """The numbers of the pairs that run backwards under a fit to the other pairs.

    That fit must lead from the output to the input and not the other way, and have all the other
    pairs right.
    """
    if len(left_out) < MIN_DEMONSTRATIONS:
        return []
    pairs = [pair for _, pair in left_out]
    return [
        n
        for n, (fit, (source, target)) in enumerate(left_out)
        if not reproduces(fit, [(source, target)], attempts=2)
        and reproduces(fit, [*pairs[:n], *pairs[n + 1 :], (target, source)])
    ]
