"""The scores, the confidences and the self-retrieval of docs/results.md."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

import numpy as np
import tallies
import tyro
from harness import (
    RUNS,
    TOGETHER,
    Outcomes,
    Row,
    chosen,
    difference,
    file_for,
    keywords,
    outcomes,
    percent,
)

import rulevec
from rulevec import Candidate, Model, Result, Run, TaskSet
from rulevec.checkpoints import bundled
from rulevec.experiments.neighbours import auroc
from rulevec.runner.results import marks
from rulevec.tools.similar.files import shipped_library


def row_of(run: Run, result: Result, model: Model) -> Row:
    task = result.task
    row: Row = {f"pass@{k}": int(all(marks(task, result.attempts(), k))) for k in (1, 2)}
    if result.tallies and run.settings["voters"] == "both":
        row |= tallies.row_of(result, len(result.variants) * run.settings["views"])
    if task.id in model.embeddings and result.vectors is not None:
        nearest = model.embeddings.ids[model.embeddings.cosines(result.vectors[0, -1]).argmax()]
        row["finds itself"] = int(nearest == task.id)
    known = shipped_library(bundled.name_of(run.backbone) or bundled.DEFAULT).embeddings
    if result.vectors is not None and task.id in known and run.backbone == known.backbone:
        cosines = known.cosines(result.vectors[0, -1])
        gap = cosines.max() - cosines[known.ids.index(task.id)]
        row["finds its library entry"] = int(gap < 1e-3)  # a copy of the task is as near
    return row


def calibration(tasks: Sequence[Sequence[Sequence[Candidate]]]) -> Iterator[str]:
    """Hold the confidences against the truth. Each task has a ranking for each test input."""
    chances = [math.prod(sum(c.confidence or 0 for c in r[:2]) for r in task) for task in tasks]
    solved = [tallies.is_solved(task, 2) for task in tasks]
    for found in auroc("", "", np.array(chances), np.array(solved, bool)):
        yield f"AUROC: {found.value:.3f}, {np.round(found.interval or (), 3)}"
    attempts = [each for task in tasks for ranking in task for each in ranking[:2]]
    for fifth in range(5):
        if some := [each for each in attempts if int(5 * (each.confidence or 0)) == fifth]:
            stated = 100 * fmean(each.confidence or 0 for each in some)
            yield f"stated {stated:.0f}%, right {percent([c.grid == tallies.RIGHT for c in some])}"


def summary(rows: list[Row], model: Model) -> Iterator[str]:
    for name in ("pass@1", "pass@2", "finds itself", "finds its library entry"):
        yield f"{name}: {percent([row[name] for row in rows if name in row])}"
    weights = model.calibration.get("confidence")
    yield from calibration(
        [tallies.ranked(r, [*r["stages"]], weights) for r in rows if "tests" in r]
    )
    if seconds := [row["seconds"] for row in rows if "seconds" in row]:
        yield f"processor seconds a task: {fmean(seconds):.1f}"


def gains(rows: list[Row], base: list[Row]) -> Iterator[tuple[str, str]]:
    """Compare two choices on the same tasks, with a 95% interval."""
    for name in ("pass@1", "pass@2", "finds itself"):
        if gaps := [
            a[name] - b[name] for a, b in zip(rows, base, strict=True) if name in a and name in b
        ]:
            yield name, difference(gaps)


def main(
    source: str, choices: list[str], /, tasks: str = "0:1", outcomes_in: Outcomes = RUNS
) -> None:
    """Solve a set by each choice in turn, a few tasks at a time, so that their times compare.

    Args:
        source: A set of tasks.
        choices: Keywords of `solve`, such as method=embed or preset=thorough,seed=1. The keyword
            model takes a model's name or folder, and `control` stands for VARC's backbone stage.
        tasks: START:STEP, for every STEP-th task from START.
    """
    every, options = chosen(source, tasks), {choice: keywords(choice) for choice in choices}
    models = {choice: rulevec.load_model(options[choice].pop("model", None)) for choice in choices}

    def measure(choice: str, group: TaskSet) -> list[Row]:
        start, model = time.process_time(), models[choice]
        run = rulevec.solve(model, group, **options[choice])
        seconds = round((time.process_time() - start) / len(group), 1)
        return [row_of(run, each, model) | {"seconds": seconds} for each in run.results.values()]

    found = {}
    for end in range(TOGETHER, len(every) + TOGETHER, TOGETHER):
        for choice in choices:
            path = file_for(outcomes_in, source, choice)
            found[choice] = outcomes(path, every[:end], partial(measure, choice), TOGETHER)
    for choice, rows in found.items():
        print(choice, *summary(rows, models[choice]), sep="\n  ")
        if choice != choices[0]:
            for name, gain in gains(rows, found[choices[0]]):
                print(f"  {name} over {choices[0]}: {gain}")


if __name__ == "__main__":
    tyro.cli(main)
