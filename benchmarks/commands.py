"""Time every command on small and large inputs, and print a table of the seconds.

The tasks are made here, so nothing was tuned on them. Each moves the cells or rows of its grids by
a permutation of its own. No sentence and no known rule does that, so every search runs to its end.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import tyro
from harness import RUNS, Outcomes, Row, file_for, store, stored
from speed import THIS, timed, variables

import rulevec
from rulevec import Task
from rulevec.storage.files import write_json

Sizes = tuple[tuple[int, int], ...]  # the number of tasks, and the side of their grids

TINY: Sizes = ((1, 3),)
ONE: Sizes = (*TINY, (1, 30))
MANY: Sizes = ((400, 3), (400, 30))
# A fit takes seconds, so 400 of them would take hours. In one step they show all other work.
FEW: Sizes = (*ONE, (10, 3))
MOST_COMPARED_CELLS = 4000  # Version 0.3 takes seconds a task to make even a run of one step.
ONE_STEP = "solve tasks.json --method embed --embed-steps 1 --views 1"


class Command(NamedTuple):
    line: str
    """It runs in a folder that `prepared` has made."""
    python: str = ""
    """The same work, once the `model` and the `tasks` are loaded."""
    sizes: Sizes = (*ONE, *MANY)


COMMANDS = {
    "solve": Command("solve tasks.json", "solve(model, tasks)", FEW),
    "solve in one step": Command(
        ONE_STEP,
        "solve(model, tasks, method='embed', embed_steps=1, views=1)",
        ((40, 3), (40, 30), *MANY),
    ),
    "embed": Command("embed tasks.json", "embed(model, tasks)", FEW),
    "similar": Command("similar tasks.json", "similar(model, tasks).words", FEW),
    "similar arc1/eval": Command(
        "similar arc1/eval", "similar(model, load_tasks('arc1/eval')).words", TINY
    ),
    "explain": Command("explain tasks.json", "explain(model, tasks[0])", ONE),
    "audit": Command("audit tasks.json", "audit(model, tasks)", FEW),
    "rerank": Command(
        "rerank run guesses.json --tasks tasks.json --out out.json",
        "rerank(model, ['run', 'guesses.json'], tasks)",
        ONE,
    ),
    "apply": Command(
        "apply 3c9b0459 --to tasks.json", "apply(model, '3c9b0459', tasks[0].test[0].input)", ONE
    ),
    "report": Command("report run --out out.html", "report('run', out='out.html')"),
    "finetune": Command("finetune --data tasks.json --out out --steps 10", sizes=TINY),
    "pretrain": Command("pretrain small --data tasks.json --out out --steps 10", sizes=ONE),
    "doctor": Command("doctor", sizes=TINY),
    "show": Command("show tasks.json"),
    "overlap": Command("overlap tasks.json arc1/train", "overlap(tasks, load_tasks('arc1/train'))"),
    "score": Command("score run tasks.json", "score('run', tasks)"),
    "compare": Command("compare run run --tasks tasks.json", "compare('run', 'run', tasks)"),
    "merge": Command("merge run --out out", "merge('run', out='out')"),
    "probe": Command(
        "probe run --labels labels.csv",
        "probe(load_run('run').embeddings, load_labels('labels.csv'))",
        MANY,
    ),
    "retrieval": Command(
        "retrieval run --among run", "retrieval_ranks(*[load_run('run').embeddings] * 2)"
    ),
    "project": Command("project run --out out.png", "project(load_run('run').embeddings)", MANY),
    "export": Command(
        "export run --out out.npz", "export_embeddings(load_run('run').embeddings, 'out.npz')"
    ),
    "pack": Command("pack tasks.json --out out.pack", "save_pack(tasks, 'out.pack')"),
    "generate": Command(
        "generate {count} --out out.json", "Family().tasks({count})", (*TINY, (400, 3))
    ),
    "data": Command("data", sizes=TINY),
}

IN_PYTHON = """
import time
from rulevec import *
model, tasks = load_model(device="cpu"), load_tasks("tasks.json")
start = time.process_time()
{}
print(time.process_time() - start)
"""


def permuted(side: int, number: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw a pair of the rule with this number: random cells if it is tiny, or else rectangles."""
    permutation = np.random.default_rng(number).permutation
    if side <= 3:
        grid = rng.integers(10, size=(side, side))
        return grid, grid.ravel()[permutation(grid.size)].reshape(grid.shape)
    grid = np.zeros((side, side), int)
    for row, column in rng.integers(side, size=(12, 2)):
        grid[row : row + rng.integers(1, 7), column : column + rng.integers(1, 7)] = rng.integers(
            10
        )
    return grid, grid[permutation(side)]


def tasks_of(side: int, count: int) -> list[Task]:
    made = rulevec.generate({n: partial(permuted, side, n) for n in range(count)}, pairs=3)
    return [Task(task.id, task.train, task.test[:1]) for task in made]


def prepared(work: Path, side: int, count: int, package: Path) -> Path:
    """Make a folder with the tasks, their labels, guesses, and a run by this version."""
    folder = work / f"{count}-of-{side}"
    tasks = {task.id: task.to_json() for task in tasks_of(side, count)}
    write_json(folder / "tasks.json", tasks)
    labels = "".join(f"{id},{'ab'[n % 2]}\n" for n, id in enumerate(tasks))
    (folder / "labels.csv").write_text(f"id,label\n{labels}", encoding="utf-8")
    inputs = {id: task["test"][0]["input"] for id, task in tasks.items()}
    guesses = {id: [{"attempt_1": x, "attempt_2": x[::-1]}] for id, x in inputs.items()}
    write_json(folder / "guesses.json", guesses)
    if not (folder / "run/submission.json").exists():
        timed(shlex.split(f"{ONE_STEP} --out run"), package, 1, folder)
    return folder


def measured(command: Command, count: int, folder: Path, package: Path, fully: bool = False) -> Row:
    """Run a command with an empty cache. `fully` runs it again with that cache, and in Python."""
    row: Row = {}
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, RULEVEC_CACHE=cache):
        for state in ("cold", "warm") if fully else ("cold",):
            arguments = shlex.split(command.line.format(count=count))
            _, seconds, gigabytes = timed(arguments, package, 1, folder)
            row = {"GB": round(gigabytes, 2)} | row | {state: round(seconds, 2)}
            clear(folder)
        if fully and command.python:
            program = [sys.executable, "-c", IN_PYTHON.format(command.python.format(count=count))]
            printed = subprocess.check_output(program, cwd=folder, env=variables(package, 1))
            row["Python"] = round(float(printed), 2)
            clear(folder)
    return row


def clear(folder: Path) -> None:
    for path in folder.glob("out*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def table(rows: dict[str, Row]) -> Iterator[str]:
    columns = ("cold", "warm", "Python", "GB", "other")
    yield "| Command | Tasks | Cold | Warm | Python | GB | The other version, cold |"
    yield "| --- " * (2 + len(columns)) + "|"
    for name, command in COMMANDS.items():
        for count, side in command.sizes:
            if row := rows.get(f"{name} {count} {side}"):
                reads_tasks = {"tasks.json", "run"} & {*command.line.split()}
                size = f"{count} of {side}×{side}" if reads_tasks else ""
                size = str(count) if "{count}" in command.line else size
                cells = " | ".join(str(row.get(column, "")) for column in columns)
                yield f"| {name} | {size} | {cells} |"


def main(
    only: tuple[str, ...] = tuple(COMMANDS),
    against: Path | None = None,
    work: Path = RUNS / "commands",
    outcomes_in: Outcomes = RUNS,
) -> None:
    """Measure processor seconds on one core, and the peak memory.

    Args:
        only: The names of the table's commands.
        against: The src folder of another version, which runs in turns with this one.
        work: The folder for the tasks and their runs.
    """
    rows = stored(path := file_for(outcomes_in, "commands"))
    for name in only:
        command = COMMANDS[name]
        for count, side in command.sizes:
            if (id := f"{name} {count} {side}") in rows:
                continue
            folder = prepared(work / "this", side, count, THIS)
            rows[id] = {"id": id, **measured(command, count, folder, THIS, fully=True)}
            if against and count * side**2 <= MOST_COMPARED_CELLS:
                folder = prepared(work / "other", side, count, against)
                with suppress(subprocess.CalledProcessError):  # it may lack the command
                    rows[id]["other"] = measured(command, count, folder, against)["cold"]
            store(path, rows)
    print(*table(rows), sep="\n")


if __name__ == "__main__":
    tyro.cli(main)
