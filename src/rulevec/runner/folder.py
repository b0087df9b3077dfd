"""The folder of a run, and the runs of a job array joined into one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rulevec.arguments import public
from rulevec.checkpoints import bundled
from rulevec.errors import RulevecError, counted, some, warn
from rulevec.options import ONLY_ROUNDING
from rulevec.runner.results import Run
from rulevec.runner.store import Store
from rulevec.storage import upgrade
from rulevec.storage.files import remove, write_json
from rulevec.storage.folders import check_code, check_same, claimed
from rulevec.storage.formats import Format
from rulevec.tasks.exposure import Exposure

RUN = Format("rulevec-run", 4, "restore it, or start another run")
RESULT = Format("rulevec-result", 5, "delete it and resume the run to redo its task")
ASKED = Format("rulevec-asked", 1, "delete it, and resume the run")
RUN_FILE, ASKED_FILE, SUBMISSION = "run.json", "asked.json", "submission.json"


def is_run(folder: str | os.PathLike[str]) -> bool:
    return os.path.isfile(Path(folder, RUN_FILE).expanduser())


@public
def load_run(folder: str | os.PathLike[str]) -> Run:
    """Read a run folder, finished or not. Its results are in the order of their ids."""
    folder = Path(folder).expanduser()
    if not is_run(folder):
        raise RulevecError(f"{folder} is not a run folder: it has no {RUN_FILE}")
    with RUN.read(folder / RUN_FILE) as stored:
        data = upgrade.run(stored)
        run = Run(
            answers=data["answers"],
            model=data["model"],
            backbone=data["backbone"],
            settings=data["settings"],
            centre=np.array(data["centre"], np.float32),
            calibrated=data["calibrated"],
            custom=dict(data["custom"]),
        )
    if os.path.exists(folder / ASKED_FILE):
        with ASKED.read(folder / ASKED_FILE) as asked:
            run = replace(run, asked=frozenset(asked["ids"]))
    results = Store(folder, RESULT).read(run.read_result).results
    return replace(run, results=results, exposure=Exposure.read(folder))


@contextmanager
def open_run(folder: Path, wanted: Run, *, merging: bool = False) -> Iterator[Run]:
    """Lock `folder`, and start a run there or check that it holds the same run."""
    with claimed(folder, RUN_FILE):
        if not is_run(folder):
            names = ("answers", "model", "backbone", "settings", "calibrated", "custom")
            content = {name: getattr(wanted, name) for name in names}
            content["centre"] = wanted.centre.tolist()
            RUN.write(folder / RUN_FILE, content, indent=1)
        found = load_run(folder)
        if not merging:
            check_model(folder, found.backbone, wanted.backbone)
            found.check_resumable(folder)
        _check_same_run(folder, found, wanted)
        if found.exposure != wanted.exposure:
            wanted.exposure.write(folder)
        yield replace(found, exposure=wanted.exposure)


def check_model(folder: Path, found: str, wanted: str) -> None:
    """If another bundled model began the work, name it. Both are hashes of a backbone."""
    if found != wanted and (name := bundled.name_of(found)):
        raise RulevecError(
            f"{folder} was started with the model {name}; resume it with load_model({name!r}) or "
            f"--model {name}, or choose another folder"
        )


def _check_same_run(folder: Path, found: Run, wanted: Run, *remedy: str) -> None:
    check_code(folder, found.custom, wanted.custom, *remedy)
    before = _identity(found)
    now = dict.fromkeys(before) | _identity(wanted)  # an older run may have further settings
    check_same(folder, before, now, ONLY_ROUNDING, *remedy)


def _identity(run: Run) -> dict[str, Any]:
    command = "solve" if run.answers else "embed"
    return {"command": command, "backbone": run.backbone[:12], **run.settings}


def write_submission(folder: Path, run: Run) -> None:
    if run.answers:
        write_json(folder / SUBMISSION, dict(sorted(run.submission().items())))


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
        _check_same_run(path, part, first, f"merge only runs with the settings of {origin}")
    with open_run(folder, replace(first, results={}), merging=True) as merged:
        _check_one_ranking(parts | {folder: merged})
        best = dict(merged.results)
        for path, part in parts.items():
            for id, result in part.results.items():
                old = best.setdefault(id, result)
                if old.task.without_answers() != result.task.without_answers():
                    raise RulevecError(f"{path} holds a different task with the id {id!r}")
                best[id] = result if result.improves_on(old) else old
        asked = merged.asked.union(*(part.asked for part in parts.values()))
        ASKED.write(folder / ASKED_FILE, {"ids": sorted(asked)})
        remove(folder / SUBMISSION)
        for id, result in best.items():
            if result is not merged.results.get(id):
                Store(folder, RESULT, merged.results).keep(result)
        write_submission(folder, merged)
    if missing := sorted(asked - best.keys()):
        total = counted(len(best) + len(missing), "task")
        warn(f"the merged run lacks {len(missing):,} of its {total}: {some(missing)}")
    return replace(merged, asked=asked, results=dict(sorted(best.items())))


def _check_one_ranking(runs: dict[Path, Run]) -> None:
    """Results of this version, which have tallies, join only older ones that were ranked alike."""
    if any(result.tallies for run in runs.values() for result in run.results.values()):
        for path, run in runs.items():
            run.check_resumable(path)
