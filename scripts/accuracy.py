"""The scores, the confidences and the self-retrieval of docs/results.md."""

import math
import time
from collections.abc import Iterator
from functools import partial
from statistics import fmean

import numpy as np
import tyro
from harness import RUNS, TOGETHER, Outcomes, Row, chosen, file_for, keywords, outcomes, percent

import rulevec
from rulevec import Model, Result, TaskSet
from rulevec.experiments.neighbours import auroc
from rulevec.runner.results import marks
from rulevec.tools.judging.comparisons import paired_difference
from rulevec.tools.similar.public import shipped_library

SUREST = 0.85


def row_of(result: Result, model: Model) -> Row:
    """`chance` is that of two attempts getting every test input right, by their confidences."""
    task, firsts = result.task, [ranked[0] for ranked in result.candidates if ranked]
    two = [sum(each.confidence or 0 for each in ranked[:2]) for ranked in result.ranked()]
    row: Row = {f"pass@{k}": int(all(marks(task, result.attempts(), k))) for k in (1, 2)}
    row["chance"] = round(math.prod(two), 4)
    right = [pair.output for pair in task.test]
    row["surest"] = [int(c.grid in right) for c in firsts if (c.confidence or 0) >= SUREST]
    if task.id in model.embeddings and result.vectors is not None:
        nearest = model.embeddings.ids[model.embeddings.cosines(result.vectors[0, -1]).argmax()]
        row["finds itself"] = int(nearest == task.id)
    if result.vectors is not None and task.id in (known := shipped_library().embeddings):
        cosines = known.cosines(result.vectors[0, -1])
        gap = cosines.max() - cosines[known.ids.index(task.id)]
        row["finds its library entry"] = int(gap < 1e-3)  # a copy of the task is as near
    return row


def summary(rows: list[Row]) -> Iterator[str]:
    chance, solved = (np.array([row[name] for row in rows]) for name in ("chance", "pass@2"))
    for name in ("pass@1", "pass@2", "finds itself", "finds its library entry"):
        yield f"{name}: {percent([row[name] for row in rows if name in row])}"
    yield f"the surest answers are right: {percent([x for row in rows for x in row['surest']])}"
    for found in auroc("", "", chance, solved > 0):
        yield f"AUROC: {found.value:.3f}, {np.round(found.interval or (), 3)}"
    for band, name in enumerate(("under 0.1", "from 0.1 to 0.5", "above 0.5")):
        some = np.digitize(chance, [0.1, 0.5]) == band
        expected = chance[some].sum()
        yield f"a chance {name}: {solved[some].sum()} of {some.sum()}, expected {expected:.1f}"
    if seconds := [row["seconds"] for row in rows if "seconds" in row]:
        yield f"processor seconds a task: {fmean(seconds):.1f}"


def gains(rows: list[Row], base: list[Row]) -> Iterator[tuple[str, str]]:
    """Paired, with a 95% interval."""
    for name in ("pass@1", "pass@2", "finds itself"):
        if gaps := [a[name] - b[name] for a, b in zip(rows, base, strict=True) if name in a]:
            gain = paired_difference(gaps.count(1), gaps.count(-1), len(gaps))
            yield name, f"{gain.value:+.1f} ({gain.low:.1f} to {gain.high:.1f})"


def main(
    source: str, choices: list[str], /, tasks: str = "0:1", outcomes_in: Outcomes = RUNS
) -> None:
    """Solve a set by each choice in turn, a few tasks at a time, so that their times compare.

    Args:
        source: A set of tasks.
        choices: Keywords of `solve`, such as method=embed or preset=thorough,order=given.
        tasks: START:STEP, for every STEP-th task from START.
    """
    model, every = rulevec.load_model(), chosen(source, tasks)

    def measure(choice: str, group: TaskSet) -> list[Row]:
        start, run = time.process_time(), rulevec.solve(model, group, **keywords(choice))
        seconds = round((time.process_time() - start) / len(group), 1)
        return [row_of(result, model) | {"seconds": seconds} for result in run.results.values()]

    found = {}
    for end in range(TOGETHER, len(every) + TOGETHER, TOGETHER):
        for choice in choices:
            path = file_for(outcomes_in, source, choice)
            found[choice] = outcomes(path, every[:end], partial(measure, choice), TOGETHER)
    for choice, rows in found.items():
        print(choice, *summary(rows), sep="\n  ")
        for name, gain in gains(rows, found[choices[0]]) if choice != choices[0] else ():
            print(f"  {name} over {choices[0]}: {gain}")


if __name__ == "__main__":
    tyro.cli(main)
