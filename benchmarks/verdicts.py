"""The verdict of `explain` where the truth is known, and under another seed. See docs/audit.md."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import tyro
from harness import RUNS, Outcomes, Row, file_for, mismatched, outcomes, percent

import rulevec
from rulevec import Pair, Task, TaskSet
from rulevec.runner.pace import Pace
from rulevec.seeds import stream
from rulevec.tools.audit.examine import Fits
from rulevec.ttt.methods import Fitter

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


def shifts() -> Iterator[Task]:
    for shift in filter(any, product(range(-2, 3), repeat=2)):
        yield Task(str(shift), [Pair(x, np.roll(x, shift, (0, 1))) for x in grids(str(shift), 4)])


def moves() -> Iterator[Task]:
    every = rulevec.generate(rulevec.rule_family("move-colour", "test"), split="test")
    return (every[int(n)] for n in stream(0, "verdicts").permutation(len(every))[:24])


def main(most: int = 40, outcomes_in: Outcomes = RUNS) -> None:
    """Only the frozen fits are made, as they alone decide the verdict.

    Args:
        most: Tasks of each kind.
    """
    model = rulevec.load_model()

    def measure(seeds: int, group: TaskSet) -> Iterator[Row]:
        fitters = [Fitter.of(model, method="embed", variants=1, seed=n) for n in range(seeds)]
        for task in group:
            fits = [Fits(fitter, task, Pace(None, math.inf, [])) for fitter in fitters]
            bits = [round(each.margin.bits, 1) for each in fits if each.margin]
            yield {"verdicts": [each.verdict for each in fits], "bits": bits}

    for kind in (noise, shuffled, shifts, moves, real):
        path, tasks = file_for(outcomes_in, "verdicts", kind.__name__), TaskSet(kind())[:most]
        rows = outcomes(path, tasks, partial(measure, 2 if kind is real else 1))
        found = [row["verdicts"][0] != "unfamiliar" for row in rows]
        print(f"{kind.__name__}, known or recognised: {percent(found)}")
    print(f"the same under two seeds: {percent([len(set(row['verdicts'])) == 1 for row in rows])}")


if __name__ == "__main__":
    tyro.cli(main)
