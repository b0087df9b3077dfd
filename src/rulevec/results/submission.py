"""Kaggle's `submission.json`: two attempts for each test input."""

from collections.abc import Sequence

from rulevec.tasks.grid import Grid

# Kaggle rejects a file with an attempt missing. This is the grid of its own sample file.
_PLACEHOLDER = Grid([[0, 0], [0, 0]])


def entry(ranked: Sequence[Grid]) -> dict[str, list[list[int]]]:
    """The two best grids; the best twice if there is only one."""
    best = list(ranked[:2] or [_PLACEHOLDER])
    return {"attempt_1": best[0].tolist(), "attempt_2": best[-1].tolist()}
