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
from rulevec import Model, Result, Run, TaskSet
from rulevec.experiments.neighbours import auroc
from rulevec.runner.results import marks
from rulevec.tools.judging.comparisons import paired_difference
from rulevec.tools.similar.files import shipped_library
from rulevec.ttt.confidence import chances_of, evidence, exclusive, state_of

KEPT = 6  # answers to a test input


def row_of(run: Run, result: Result, model: Model) -> Row:
    """Each of the `answers` is its evidence, and whether it is right."""
    task = result.task
    row: Row = {f"pass@{k}": int(all(marks(task, result.attempts(), k))) for k in (1, 2)}
    row |= {"state": state_of(result.stages), "stages": list(result.losses), "answers": []}
    for pair, ranked in zip(task.test, result.ranked(), strict=True):
        weighed = evidence(ranked, result.stages, result.losses, run.views(result))
        found = zip(ranked[:KEPT], weighed, strict=False)
        rounded = [[*np.round(x[1:], 2).tolist(), int(c.grid == pair.output)] for c, x in found]
        row["answers"].append(rounded)
    if task.id in model.embeddings and result.vectors is not None:
        nearest = model.embeddings.ids[model.embeddings.cosines(result.vectors[0, -1]).argmax()]
        row["finds itself"] = int(nearest == task.id)
    if result.vectors is not None and task.id in (known := shipped_library().embeddings):
        cosines = known.cosines(result.vectors[0, -1])
        gap = cosines.max() - cosines[known.ids.index(task.id)]
        row["finds its library entry"] = int(gap < 1e-3)  # a copy of the task is as near
    return row


def attempts_of(row: Row) -> Iterator[list[tuple[float, int]]]:
    """For each test input, the confidences under today's weights, and whether each is right."""
    for answers in row["answers"]:
        chances = exclusive(chances_of(([1, *answer] for answer in answers), row["state"]))
        yield [(chance, answer[-1]) for chance, answer in zip(chances[:2], answers, strict=False)]


def summary(rows: list[Row]) -> Iterator[str]:
    for name in ("pass@1", "pass@2", "finds itself", "finds its library entry"):
        yield f"{name}: {percent([row[name] for row in rows if name in row])}"
    tasks = [list(attempts_of(row)) for row in rows if "answers" in row]
    chance = np.array([math.prod(sum(p for p, _ in two) for two in task) for task in tasks])
    solved = np.array([row["pass@2"] for row in rows if "answers" in row], bool)
    for found in auroc("", "", chance, solved):
        yield f"AUROC: {found.value:.3f}, {np.round(found.interval or (), 3)}"
    attempts = [attempt for task in tasks for two in task for attempt in two]
    for fifth in range(5):
        if some := [(p, right) for p, right in attempts if int(5 * p) == fifth]:
            stated, rights = zip(*some, strict=True)
            yield f"stated {100 * fmean(stated):.0f}%, right {percent(rights)}"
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
        choices: Keywords of `solve`, such as method=embed or preset=thorough,seed=1.
        tasks: START:STEP, for every STEP-th task from START.
    """
    model, every = rulevec.load_model(), chosen(source, tasks)

    def measure(choice: str, group: TaskSet) -> list[Row]:
        start, run = time.process_time(), rulevec.solve(model, group, **keywords(choice))
        seconds = round((time.process_time() - start) / len(group), 1)
        return [row_of(run, each, model) | {"seconds": seconds} for each in run.results.values()]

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
