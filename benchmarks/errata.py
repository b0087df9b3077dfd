"""Does `audit` name the mistakes that were once mended in public tasks? See docs/audit.md."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tyro
from harness import RUNS, Outcomes, Row, file_for, outcomes, percent

import rulevec
from rulevec import Pair, Task, TaskSet

FITTED = ("suspect cells", "swapped", "suspect answers")


def as_it_was(task: Task, cells: list[list[Any]]) -> Task:
    data = task.to_json()
    for part, number, side, row, column, colour in cells:
        data[part][number][side][row][column] = colour
    return Task(task.id, *([Pair(**pair) for pair in data[part]] for part in ("train", "test")))


def main(errata: Path, /, outcomes_in: Outcomes = RUNS) -> None:
    """Audit each task as it was and as it is.

    Args:
        errata: JSON Lines, each with a `task` as SET:ID, and its old `cells` as
            [part, pair, side, row, column, colour].
    """
    model, lines = rulevec.load_model("arc1-10m"), map(json.loads, errata.read_bytes().splitlines())
    old = {rulevec.load_tasks(line["task"])[0]: line for line in lines}

    def measure(group: TaskSet) -> Iterator[Row]:
        (task,), start = group, time.process_time()
        cells = old[task]["cells"]
        before, after = (
            rulevec.audit(model, each, answers=True)[task.id].checks
            for each in (as_it_was(task, cells), task)
        )
        told = [line for name in FITTED for line in before[name].details]
        named = any(
            line.startswith(f"{part}[{number}].{side}") and f"row {row}, column {column} " in line
            for part, number, side, row, column, _ in cells
            for line in told
        )
        yield {
            "set": old[task]["task"].rpartition(":")[0],
            "part": cells[0][0],
            "named": named,
            "flagged": bool(told),
            "flagged when mended": any(after[name].details for name in FITTED),
            "seconds": round((time.process_time() - start) / 2, 1),
        }

    rows = outcomes(file_for(outcomes_in, "errata"), TaskSet(old), measure)
    for kind in sorted({(row["set"], row["part"]) for row in rows}):
        own = [row for row in rows if (row["set"], row["part"]) == kind]
        for name in ("named", "flagged", "flagged when mended"):
            print(f"{', '.join(kind)}, {name}: {percent([row[name] for row in own])}")


if __name__ == "__main__":
    tyro.cli(main)
