"""The figures of docs/explain.md: are planted mistakes found, and are clean tasks left alone?

    python scripts/suspects.py SET [--every N] [--out DIR] [--model M]

Each task that `embed` solves is examined as it is, and with one cell of one demonstration's output
changed to another of the task's colours.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

import rulevec
from rulevec import Pair, Task
from rulevec.analysis.scores import solved, wilson
from rulevec.api.explaining import procedure_to_explain
from rulevec.seeds import stream
from rulevec.ttt.suspects import suspect_cells

Place = tuple[int, int, int]  # demonstration, row, column


def planted(task: Task) -> tuple[Task, Place]:
    rng, pairs = stream(0, "plant", task.id), list(task.train)
    number = int(rng.integers(len(pairs)))
    cells = np.array(pairs[number].output)
    row, column = map(int, rng.integers(cells.shape))
    colours = {c for pair in pairs for grid in (pair.input, pair.output) for c in grid.cells}
    cells[row, column] = rng.choice(sorted(colours - {cells[row, column]}))
    pairs[number] = Pair(pairs[number].input, cells)
    return Task(task.id, pairs), (number, row, column)


def flagged(model: rulevec.Model, task: Task) -> set[Place]:
    """The suspects of `audit`, without its other evidence, which takes twice as long."""
    procedure = procedure_to_explain(model, "quick", {})
    (fit,) = procedure.fit(model, [task])

    def without(n: int) -> rulevec.Fitted:
        others = Task(task.id, task.train[:n] + task.train[n + 1 :])
        return next(procedure.but(starts=1).fit(model, [others]))

    return {
        (n, cell.row, cell.column)
        for n, pair in enumerate(task.train)
        for cell in suspect_cells(fit, partial(without, n), pair.input, pair.output)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--out", type=Path, help="The run that says which tasks are solved.")
    parser.add_argument("--model")
    given = parser.parse_args()
    model, tasks = rulevec.load_model(given.model), rulevec.load_tasks(given.set)[:: given.every]
    run = rulevec.solve(model, tasks, method="embed", preset="quick", order="given", out=given.out)
    rows = []
    for task in tasks:
        if len(task.train) > 1 and solved(run.results[task.id]):
            changed, place = planted(task)
            rows.append((place in flagged(model, changed), bool(flagged(model, task))))
            print(task.id, *rows[-1], flush=True)
    for name, share in zip(("found", "clean, yet flagged"), np.mean(rows, axis=0), strict=True):
        e = wilson(share, len(rows))
        print(f"{name}: {e.value:.1f} ({e.low:.1f}-{e.high:.1f}) of {len(rows)}")


if __name__ == "__main__":
    main()
