"""Kaggle's `submission.json`: two attempts for each test input."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rulevec.errors import RulevecError, at
from rulevec.storage.files import read_json
from rulevec.tasks.grid import Grid
from rulevec.tasks.layouts import field

ATTEMPTS = ("attempt_1", "attempt_2")

# One test input's attempts, in order. None is an attempt that was not made.
Attempts = Sequence[Grid | None]

# Kaggle rejects a file with an attempt missing. This is the grid of its own sample file.
_PLACEHOLDER = Grid([[0, 0], [0, 0]])


def entry(ranked: Sequence[Grid]) -> dict[str, list[list[int]]]:
    """The two best grids; the best twice if there is only one."""
    best = list(ranked[:2] or [_PLACEHOLDER])
    return {"attempt_1": best[0].tolist(), "attempt_2": best[-1].tolist()}


def read_submission(path: Path) -> dict[str, list[Attempts]]:
    content = read_json(path)
    with at(str(path)):
        return parse_submission(content)


def parse_submission(content: Any) -> dict[str, list[Attempts]]:
    if not isinstance(content, dict) or not all(isinstance(v, list) for v in content.values()):
        raise RulevecError('not a submission: expected {id: [{"attempt_1": …, "attempt_2": …}]}')
    return {
        id: [_attempts(value, f"task {id!r}, test[{index}]") for index, value in enumerate(values)]
        for id, values in content.items()
    }


def _attempts(value: Any, place: str) -> Attempts:
    given = [field(value, (name,)) for name in ATTEMPTS]
    if given == [None, None] and (not isinstance(value, dict) or any(value.values())):
        raise RulevecError(f'{place}: expected an object with "attempt_1" and "attempt_2"')
    attempts = []
    for name, rows in zip(ATTEMPTS, given, strict=True):
        with at(f"{place}.{name}", ", "):
            attempts.append(None if rows in (None, [], [[]]) else Grid(rows))
    return attempts
