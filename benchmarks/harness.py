"""What the measurements share: each task's outcome is kept as it comes, so a command resumes.

The published outcomes are in benchmarks/outcomes, and those that release 0.3.0 gave are in its
folder 0.3.0. Given such a folder as `--outcomes`, a script prints its table without fitting
anything. By default it measures anew, into `runs/`.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import tyro

import rulevec
from rulevec import Pair, Task, TaskSet
from rulevec.storage.files import write_bytes
from rulevec.tools.judging.estimates import paired_difference, wilson
from rulevec.ttt.settings import AS_IN_VARC

Row = dict[str, Any]

Outcomes = Annotated[Path, tyro.conf.arg(name="outcomes", help="The folder of outcomes.")]

RUNS, PUBLISHED = Path("runs"), Path(__file__).parent / "outcomes"
TOGETHER = 16  # tasks, as many as `embed` fits in the same passes


def chosen(source: str, tasks: str) -> TaskSet:
    """`tasks` is START:STEP, for every STEP-th task from START."""
    start, step = map(int, tasks.split(":"))
    return rulevec.load_tasks(source)[start::step]


def mismatched(task: Task) -> list[Pair]:
    """Give each demonstration the next one's output, so that the pairs have no rule."""
    following = task.train[1:] + task.train[:1]
    return [Pair(a.input, b.output) for a, b in zip(task.train, following, strict=True)]


def keywords(choice: str) -> dict[str, Any]:
    """Read `method=embed,embed_steps=20`. `control` is VARC's backbone stage, cut to 40 steps."""
    found: dict[str, Any] = {}
    for word in choice.split(","):
        if word == "control":
            found |= AS_IN_VARC | {"backbone_steps": 40}
        else:
            name, value = word.split("=")
            found[name] = json.loads(value) if value[0].isdigit() else value
    return found


def stored(path: Path) -> dict[str, Row]:
    """Read the rows that are there already, by id."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return {row["id"]: row for row in map(json.loads, lines)}


def store(path: Path, rows: dict[str, Row]) -> None:
    lines = (json.dumps(rows[id], separators=(",", ":")) + "\n" for id in sorted(rows))
    write_bytes(path, "".join(lines).encode())


def outcomes(
    path: Path, tasks: TaskSet, measure: Callable[[TaskSet], Iterable[Row]], together: int = 1
) -> list[Row]:
    """Return a row for each task. `measure` gets those that the file lacks, a few at a time."""
    rows = stored(path)
    missing = TaskSet(task for task in tasks if task.id not in rows)
    for first in range(0, len(missing), together):
        group = missing[first : first + together]
        rows |= {id: {"id": id, **row} for id, row in zip(group.ids, measure(group), strict=True)}
        store(path, rows)
    return [rows[id] for id in tasks.ids]


def file_for(folder: Path, *about: object) -> Path:
    words = (word for each in about for word in re.findall(r"[\w.]+", str(each)))
    return folder / f"{'-'.join(words)}.jsonl"


def percent(hits: Sequence[float]) -> str:
    """State the share of `hits`, with its 95% interval."""
    return f"{wilson(fmean(hits), len(hits))} of {len(hits)}" if hits else "none"


def difference(gaps: Sequence[int]) -> str:
    """State a paired gain, with its 95% interval. A task's gap is 1 if gained, and -1 if lost."""
    gain = paired_difference(gaps.count(1), gaps.count(-1), len(gaps))
    return f"{gain.value:+.1f} ({gain.low:.1f} to {gain.high:.1f})"
