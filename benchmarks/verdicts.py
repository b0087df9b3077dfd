"""The verdict of `explain` where the truth is known. See docs/familiarity.md."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
import tyro
from harness import RUNS, Outcomes, Row, file_for, mismatched, outcomes, percent

import rulevec
from rulevec import Pair, Task, TaskSet
from rulevec.seeds import stream
from rulevec.tools.audit.explanation import VERDICTS

MAX_SIDE = 14  # of the real tasks' grids


def grids(name: str, count: int) -> list[np.ndarray]:
    """Random grids of one size. The name chooses that size, and how densely they are filled."""
    rng = stream(0, "verdicts", name)
    side, density = rng.integers(4, 8), rng.uniform(0.2, 1)
    shape = (count, side, side)
    return list(rng.integers(1, 10, shape) * (rng.random(shape) < density))


def real() -> Iterator[Task]:
    """Small tasks from two sets in turn. The verdict was designed on other tasks."""
    sets = rulevec.load_tasks("arc1/eval")[2::4], rulevec.load_tasks("mini-arc")[1::3]
    small = (
        [t for t in each if all(max(g.shape) <= MAX_SIDE for p in t.train for g in p.grids)]
        for each in sets
    )
    return (task for two in zip(*small, strict=False) for task in two)


def noise() -> Iterator[Task]:
    for name in map(str, range(24)):
        drawn = grids(name, 6)
        yield Task(name, map(Pair, drawn[:3], drawn[3:]))


def shuffled() -> Iterator[Task]:
    return (Task(task.id, mismatched(task)) for task in real())


def main(most: int = 40, outcomes_in: Outcomes = RUNS) -> None:
    """Explain each kind of task, and count the verdicts.

    Args:
        most: Tasks of each kind.
    """
    model = rulevec.load_model()

    def measure(group: TaskSet) -> Iterator[Row]:
        for task in group:
            found = rulevec.explain(model, Task(task.id, task.train), preset="quick")
            yield {"verdict": found.verdict, "familiarity": found.familiarity}

    for kind in (noise, shuffled, real):
        path, tasks = file_for(outcomes_in, "verdicts", kind.__name__), TaskSet(kind())[:most]
        rows = outcomes(path, tasks, measure)
        found = percent([row["verdict"] != "unfamiliar" for row in rows])
        print(f"{kind.__name__}, not unfamiliar: {found}")
        for verdict in VERDICTS:
            if values := [row["familiarity"] for row in rows if row["verdict"] == verdict]:
                print(f"  {verdict}: {len(values)}, familiarity {fmean(values):.2f}")


if __name__ == "__main__":
    tyro.cli(main)
