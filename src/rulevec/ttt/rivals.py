"""Rivals: embeddings that reproduce the same demonstrations, and may still answer differently.

A fit's rival draws some of its views, and so gives the second attempt where the two disagree.
An audit calls the same disagreement an ambiguity.
"""

from collections.abc import Iterable, Iterator, Sequence

from rulevec.tasks.overlap import Example
from rulevec.ttt.fitted import Fitted


def reproduces(fit: Fitted, pairs: Sequence[Example], attempts: int = 1) -> bool:
    return all(y in [c.grid for c in fit.predict(x)[:attempts]] for x, y in pairs)


def reproducing(fits: Iterable[Fitted], pairs: Sequence[Example]) -> Iterator[Fitted]:
    """Yield the fits whose first attempt gets every pair right."""
    return (fit for fit in fits if reproduces(fit, pairs))
