"""The runs of a job array, as one."""

import os
from dataclasses import replace
from pathlib import Path

from rulevec.arguments import public
from rulevec.errors import RulevecError, counted, some, warn
from rulevec.results.folder import (
    SUBMISSION,
    check_same_run,
    load_run,
    open_run,
    withdraw_submission,
    write_asked,
    write_result,
    write_submission,
)
from rulevec.results.run import Run


@public
def merge(*runs: str | os.PathLike[str], out: str | os.PathLike[str]) -> Run:
    """Copy the results of run folders with the same model and settings into the run `out`.

    Where several hold a task, the first is kept, unless a later one got further with it.
    """
    if not runs:
        raise RulevecError("runs: give at least one folder to merge")
    folder, parts = Path(out).expanduser(), {Path(run).expanduser(): load_run(run) for run in runs}
    (origin, first), *_ = parts.items()
    for path, part in parts.items():
        check_same_run(path, part, first, f"merge only runs with the settings of {origin}")
    with open_run(folder, replace(first, results={}, shard=None)) as merged:
        kept = dict(merged.results)
        for path, part in parts.items():
            for id, result in part.results.items():
                old = merged.results.setdefault(id, result)
                if old.task.without_answers() != result.task.without_answers():
                    raise RulevecError(f"{path} holds a different task with the id {id!r}")
                merged.results[id] = result if result.improves_on(old) else old
        asked = merged.asked.union(*(part.asked for part in parts.values()))
        write_asked(folder, asked)
        withdraw_submission(folder)
        for id, result in merged.results.items():
            if result is not kept.get(id):
                write_result(folder, result)
        write_submission(folder, merged)
    if missing := sorted(asked - merged.results.keys()):
        total = counted(len(merged.results) + len(missing), "task")
        warn(f"the merged run lacks {len(missing):,} of its {total}: {some(missing)}")
    if not asked:
        _warn_of_unlisted(parts, late=bool(kept))
    return replace(merged, asked=asked, results=dict(sorted(merged.results.items())))


def _warn_of_unlisted(parts: dict[Path, Run], *, late: bool) -> None:
    """Before version 3 a run did not list its tasks, so only whole parts are known to be amiss."""
    shards = {part.shard for part in parts.values() if part.shard and not late}
    for count in {count for _, count in shards}:
        if absent := [f"{n}/{count}" for n in range(count) if (n, count) not in shards]:
            warn(f"the merged run lacks {counted(len(absent), 'shard')}: {some(absent)}")
    unfinished = [
        str(p) for p, run in parts.items() if run.answers and not (p / SUBMISSION).exists()
    ]
    if unfinished:
        warn(f"{counted(len(unfinished), 'run')} had not finished: {some(unfinished)}")
