"""Does `explain` name a cell that was mistyped, and leave a clean task alone? See docs/audit.md.

Each task that `embed` solves is examined as it is, and with one cell of one demonstration's output
changed to another of the task's colours.
"""

from collections.abc import Iterator

import numpy as np
import tyro
from harness import RUNS, TOGETHER, Outcomes, Row, chosen, file_for, outcomes, percent

import rulevec
from rulevec import Pair, Task, TaskSet
from rulevec.seeds import stream

Place = tuple[int, int, int]  # demonstration, row, column


def planted(task: Task) -> tuple[Task, Place]:
    rng, pairs = stream(0, "plant", task.id), list(task.train)
    number = int(rng.integers(len(pairs)))
    cells = np.array(pairs[number].output)
    row, column = map(int, rng.integers(cells.shape))
    colours = {c for pair in pairs for grid in pair.grids for c in grid.cells}
    cells[row, column] = rng.choice(sorted(colours - {cells[row, column]}))
    pairs[number] = Pair(pairs[number].input, cells)
    return Task(task.id, pairs), (number, row, column)


def main(source: str, /, tasks: str = "0:1", outcomes_in: Outcomes = RUNS) -> None:
    model = rulevec.load_model()

    def flagged(task: Task) -> list[Place]:
        suspects = rulevec.explain(model, Task(task.id, task.train)).suspects
        return [(each.demonstration, c.row, c.column) for each in suspects for c in each.cells]

    def measure(group: TaskSet) -> Iterator[Row]:
        for result in rulevec.solve(model, group, method="embed").results.values():
            if len(result.task.train) < 2 or not result.solved:
                yield {}
                continue
            changed, place = planted(result.task)
            yield {"named": place in flagged(changed), "false alarm": bool(flagged(result.task))}

    rows = outcomes(
        file_for(outcomes_in, "suspects", source), chosen(source, tasks), measure, TOGETHER
    )
    for name in ("named", "false alarm"):
        print(f"{name}: {percent([row[name] for row in rows if name in row])}")


if __name__ == "__main__":
    tyro.cli(main)
