"""Time every command on small and large inputs, and print the table of docs/speed.md.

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
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tyro
from harness import RUNS, Outcomes, Row, file_for, store, stored
from speed import THIS, timed, variables

import rulevec
from rulevec.storage.files import write_json

SIDES, MANY = (3, 30), 400
BRIEFLY = "--embed-steps 1 --method embed"


class Command(NamedTuple):
    line: str
    """It runs in a folder with `tasks.json`, `labels.csv`, and a `run` of those tasks."""
    python: str = ""
    """The same work, once the `model` and the `tasks` are loaded."""
    counts: tuple[int, ...] = (1, MANY)


# Those that fit a task take seconds for each, so they get 10. With one step they get 400, which
# shows all that they do besides their arithmetic.
FITTING = {
    name: Command(f"{name} tasks.json", python, (1, 10))
    for name, python in {
        "solve": "solve(model, tasks)",
        "embed": "embed(model, tasks)",
        "similar": "similar(model, tasks).words",
        "explain": "[explain(model, task) for task in tasks]",
        "audit": "audit(model, tasks)",
    }.items()
}
COMMANDS = FITTING | {
    "rerank": Command(
        "rerank run --tasks tasks.json --out out.json", "rerank(model, ['run'], tasks)", (1,)
    ),
    "solve in one step": Command(
        f"solve tasks.json {BRIEFLY} --views 1",
        "solve(model, tasks, method='embed', embed_steps=1, views=1)",
        (40, MANY),
    ),
    "apply": Command(
        "apply 3c9b0459 --to tasks.json",
        "[apply(model, '3c9b0459', task.test[0].input) for task in tasks]",
        (1, 10),
    ),
    "finetune": Command("finetune --data tasks.json --out out --steps 10", counts=(1,)),
    "pretrain": Command("pretrain small --data tasks.json --out out --steps 10", counts=(1,)),
    "show": Command("show tasks.json"),
    "overlap": Command("overlap tasks.json arc1/train", "overlap(tasks, load_tasks('arc1/train'))"),
    "score": Command("score run tasks.json", "score('run', tasks)"),
    "compare": Command("compare run run --tasks tasks.json", "compare('run', 'run', tasks)"),
    "merge": Command("merge run --out out", "merge('run', out='out')"),
    "report": Command("report run --out out.html", "report('run', out='out.html')"),
    "probe": Command(
        "probe run --labels labels.csv",
        "probe(load_run('run').embeddings, load_labels('labels.csv'))",
        (MANY,),
    ),
    "retrieval": Command(
        "retrieval run --among run", "retrieval_ranks(*[load_run('run').embeddings] * 2)"
    ),
    "project": Command("project run default --out out.png", "project(load_run('run').embeddings)"),
    "export": Command(
        "export run --out out.npz", "export_embeddings(load_run('run').embeddings, 'out.npz')"
    ),
    "pack": Command("pack tasks.json --out out.pack", "save_pack(tasks, 'out.pack')"),
    "generate": Command("generate {count} --out out.json", "Family().tasks({count})"),
    "data": Command("data", counts=(1,)),
    "doctor": Command("doctor", counts=(1,)),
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


def prepared(work: Path, side: int, count: int, package: Path) -> Path:
    """Make a folder with the tasks, their labels, and a run of them by this version."""
    folder = work / f"{count}-of-{side}"
    if (folder / "run/submission.json").exists():
        return folder
    made = rulevec.generate({n: partial(permuted, side, n) for n in range(count)}, pairs=3)
    tasks = {task.id: rulevec.Task(task.id, task.train, task.test[:1]).to_json() for task in made}
    write_json(folder / "tasks.json", tasks)
    labels = "".join(f"{id},{'ab'[n % 2]}\n" for n, id in enumerate(tasks))
    (folder / "labels.csv").write_text(f"id,label\n{labels}", encoding="utf-8")
    timed(shlex.split(f"solve tasks.json {BRIEFLY} --views 1 --out run"), package, 1, folder)
    return folder


def measured(command: Command, count: int, folder: Path, package: Path, fully: bool = False) -> Row:
    """Run a command with an empty cache. `fully` runs it again with that cache, and in Python."""
    row: Row = {}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["RULEVEC_CACHE"] = cache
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
    yield "| Command | Tasks | Grids | Cold | Warm | Python | GB | The other version, cold |"
    yield "| --- " * (3 + len(columns)) + "|"
    for name, command in COMMANDS.items():
        for count, side in product(command.counts, SIDES):
            if row := rows.get(f"{name} {count} {side}"):
                cells = " | ".join(str(row.get(column, "")) for column in columns)
                yield f"| {name} | {count} | {side}×{side} | {cells} |"


def main(
    only: tuple[str, ...] = tuple(COMMANDS),
    most: int = MANY,
    against: Path | None = None,
    briefly: bool = False,
    work: Path = RUNS / "commands",
    outcomes_in: Outcomes = RUNS,
) -> None:
    """Measure processor seconds on one core, and the peak memory.

    Args:
        only: The names of the table's commands.
        most: Leave out the rows with more tasks.
        against: The src folder of another version, which runs in turns with this one.
        briefly: Leave out the warm cache and Python.
        work: The folder for the tasks and their runs.
    """
    path = file_for(outcomes_in, "commands")
    rows = stored(path)
    for name, side in product(only, SIDES):
        command = COMMANDS[name]
        for count in command.counts:
            if (id := f"{name} {count} {side}") in rows or count > most:
                continue
            folder = prepared(work / "this", side, count, THIS)
            rows[id] = {"id": id, **measured(command, count, folder, THIS, fully=not briefly)}
            if against:
                folder = prepared(work / "other", side, count, against)
                with suppress(subprocess.CalledProcessError):  # it may lack the command
                    rows[id]["other"] = measured(command, count, folder, against)["cold"]
            store(path, rows)
    print(*table(rows), sep="\n")


if __name__ == "__main__":
    tyro.cli(main)
