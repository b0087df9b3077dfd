"""How often does `audit` accuse a clean task, and find a planted flaw? See docs/audit.md.

The clean tasks are the smallest ones of the tuning sets: half of them tasks that `embed` solves
with the model arc1-10m, and half tasks that it does not. The flaws are planted in the tasks of
Mini-ARC that it solves.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tyro
from harness import PUBLISHED, RUNS, Outcomes, Row, file_for, outcomes, percent, stored

import rulevec
from rulevec import Grid, Model, Pair, Task, TaskSet
from rulevec.seeds import stream

SOLVED_IN = PUBLISHED / "0.3.0"
SETS = {"arc1/train": 1, "mini-arc": 1, "arc1/eval": 2}  # every second task is the even half
CHECKS = ("public copy", "repeat", "ambiguous", "suspect cells", "swapped", "suspect answers")


def tasks_of(source: str, *, solved: bool) -> list[Task]:
    rows = stored(file_for(SOLVED_IN, source, "method=embed"))
    tasks = rulevec.load_tasks(source)[:: SETS[source]]
    return [task for task in tasks if bool(rows[task.id]["pass@2"]) == solved]


def smallest(count: int, *, solved: bool) -> TaskSet:
    def size(task: Task) -> tuple[int, str]:
        return sum(len(grid.cells) for pair in task.train for grid in pair.grids), task.id

    tasks = (task for source in SETS for task in tasks_of(source, solved=solved))
    return TaskSet(sorted(tasks, key=size)[:count])


def with_typo(task: Task) -> tuple[Task, str]:
    """Give one output cell another of the task's colours, and say how an audit would name it."""
    rng, pairs = stream(0, "plant", task.id), list(task.train)
    number = int(rng.integers(len(pairs)))
    cells = np.array(pairs[number].output)
    row, column = map(int, rng.integers(cells.shape))
    right = cells[row, column]
    colours = {c for pair in pairs for grid in pair.grids for c in grid.cells}
    cells[row, column] = wrong = rng.choice(sorted(colours - {right}))
    pairs[number] = Pair(pairs[number].input, cells)
    detail = f"train[{number}].output: row {row}, column {column} is {wrong}, expected {right}"
    return Task(task.id, pairs), detail


def with_swap(task: Task) -> tuple[Task, str]:
    number, pairs = int(stream(0, "swap", task.id).integers(len(task.train))), list(task.train)
    pairs[number] = Pair(*reversed(pairs[number].grids))
    return Task(task.id, pairs), f"train[{number}] runs from its output to its input"


def clean_rows(model: Model, options: dict[str, Any], group: TaskSet) -> Iterator[Row]:
    """Each task is a public one, so only a copy of another task counts as an alarm."""
    for id, found in rulevec.audit(model, group, answers=True, **options).items():
        assert found.explanation, found.error
        checks = {name: each.status for name, each in found.checks.items()}
        others = [copy for copy in found.public_copies if copy.rpartition(":")[2] != id]
        checks["public copy"] = "found" if others else "passed"
        alarms = [line for name in CHECKS[1:] for line in found.checks[name].details]
        test, expected = group[id].test[0], found.explanation.answers.get(0)
        assert test.output
        a_row_more = Grid(np.pad(test.output, ((0, 1), (0, 0))))
        yield {
            "checks": checks,
            "alarms": others + alarms,
            "finds a wrong answer": bool(expected and expected.objection(a_row_more)),
            "agreement": expected and round(expected.agreement, 2),
            "expects the answer": bool(expected and expected.grid == test.output),
        }


def planted_rows(
    model: Model, options: dict[str, Any], plant: Callable[[Task], tuple[Task, str]], group: TaskSet
) -> Iterator[Row]:
    for task, detail in map(plant, group):
        checks = rulevec.explain(model, task, **options).checks.values()
        alarms = [line for each in checks for line in each.details]
        yield {"named": alarms == [detail], "alarms": alarms}


def table(rows: list[Row]) -> Iterator[str]:
    yield "| Check | Found | Passed | Unchecked |\n| --- | --- | --- | --- |"
    for name in CHECKS:
        statuses = [row["checks"][name] for row in rows]
        counts = (str(statuses.count(each)) for each in ("found", "passed", "unchecked"))
        yield f"| `{name}` | {' | '.join(counts)} |"


def main(
    model: str = "taught-10m", most: int = 100, seeds: int = 1, outcomes_in: Outcomes = RUNS
) -> None:
    """Audit the clean tasks under each seed, and the tasks with a flaw under seed 0.

    Args:
        model: The model's name or folder.
        most: Tasks of each kind.
        seeds: The number of seeds, from 0.
    """
    loaded, options = rulevec.load_model(model), {"preset": "quick"}
    path_of = partial(file_for, outcomes_in, "alarms", loaded.name)
    solved, unsolved = smallest(most, solved=True), smallest(most, solved=False)
    clean, rows = TaskSet([*solved, *unsolved]), list[Row]()
    # Tasks are audited one at a time, so their repeats of each other are looked for here.
    repeats = [each for each in rulevec.overlap(clean, clean) if each.kind != "leak"]
    for seed in range(seeds):
        measure = partial(clean_rows, loaded, options | {"seed": seed})
        rows += outcomes(path_of("clean", "seed", seed), clean, measure)
    print(*table(rows), sep="\n")
    print(f"repeats between tasks: {[(each.a, each.b) for each in repeats]}")
    for row in rows:
        for alarm in row["alarms"]:
            print(f"{row['id']}: {alarm}")
    print(f"any alarm: {percent([bool(row['alarms']) for row in rows])}")
    caught = [row["finds a wrong answer"] for row in rows if row["id"] in solved.ids]
    print(f"wrong answers found, in solved tasks: {percent(caught)}")

    targets = TaskSet(tasks_of("mini-arc", solved=True))[:most]
    for name, plant in (("typos", with_typo), ("swaps", with_swap)):
        rows = outcomes(path_of(name), targets, partial(planted_rows, loaded, options, plant))
        print(f"{name} named: {percent([row['named'] for row in rows])}")
        wrongly = [bool(row["alarms"]) and not row["named"] for row in rows]
        print(f"{name} named as something else: {percent(wrongly)}")


if __name__ == "__main__":
    tyro.cli(main)
