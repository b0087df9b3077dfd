"""The run folder: a manifest, and one atomically written file for each task."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rulevec.arguments import public
from rulevec.config.settings import ADDED
from rulevec.errors import RulevecError, at
from rulevec.results.confidence import estimate_confidences
from rulevec.results.run import Result, Run, path_from_json, path_to_json
from rulevec.results.stages import StageRecord
from rulevec.results.votes import Candidate
from rulevec.storage.files import read_versioned, remove, write_json
from rulevec.storage.folders import check_behaviour, check_same, claimed
from rulevec.tasks.exposure import read_exposure, write_exposure
from rulevec.tasks.grid import Grid
from rulevec.tasks.layouts import Parser
from rulevec.tasks.variants import Variant

RUN_FORMAT, RUN_VERSION = "rulevec-run", 3
RESULT_FORMAT, RESULT_VERSION = "rulevec-result", 3
MANIFEST, RESULTS, SUBMISSION = "run.json", "tasks", "submission.json"
ASKED_FORMAT, ASKED_VERSION, ASKED = "rulevec-asked", 1, "asked.json"

# The first changes only rounding, and someone out of memory must be able to resume. The second
# only observes.
_FREE = {"token_budget", "custom on_step"}
_SEAMS = ("start", "stages", "optimizer", "loss", "on_step")


@public
def load_run(folder: str | os.PathLike[str]) -> Run:
    """Read a run folder, finished or not. Its results are in the order of their ids."""
    folder = Path(folder).expanduser()
    if not os.path.isfile(folder / MANIFEST):
        raise RulevecError(f"{folder} is not a run folder: it has no {MANIFEST}")
    data = read_versioned(folder / MANIFEST, RUN_FORMAT, RUN_VERSION)
    with intact(folder / MANIFEST, "restore it, or start another run"):
        run = Run(
            answers=data["answers"],
            model=data["model"],
            backbone=data["backbone"],
            settings=dict(data["settings"]) | _lacking(data["settings"]),
            centre=np.array(data["centre"], np.float32),
            custom=dict(data.get("custom", {})),
            shard=(data["shard"][0], data["shard"][1]) if "shard" in data else None,
            behaviour=dict(data.get("behaviour", {})),
        )
    if os.path.exists(folder / ASKED):
        with intact(folder / ASKED, "delete it, and resume the run"):
            ids = read_versioned(folder / ASKED, ASKED_FORMAT, ASKED_VERSION)["ids"]
            run = replace(run, asked=frozenset(ids))
    results = [_read_result(path, run) for path in (folder / RESULTS).glob("[!.]*.json")]
    by_id = {r.task.id: r for r in sorted(results, key=lambda r: r.task.id)}
    return replace(run, results=by_id, exposure=read_exposure(folder))


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a run that is resumed must go on with, although its command does not say so."""

    settings: dict[str, Any] = field(default_factory=dict)
    """The settings that did not exist when it began, and the order, whose default has changed."""
    uses_defaults: bool = True
    """Before version 2, a model's fitting defaults played no part."""


def origin(folder: Path | None) -> Origin:
    if folder is None or not os.path.isfile(folder / MANIFEST):
        return Origin()
    data = read_versioned(folder / MANIFEST, RUN_FORMAT, RUN_VERSION)
    stated = data.get("settings") or {}
    order = {"order": stated["order"]} if "order" in stated else {}
    return Origin(settings=_lacking(stated) | order, uses_defaults=data["version"] > 1)


def _lacking(stated: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in ADDED.items() if name not in stated}


@contextmanager
def open_run(folder: Path, wanted: Run) -> Iterator[Run]:
    """Start a run in `folder`, or resume the same one there. No one else can until it is left."""
    with claimed(folder, MANIFEST):
        if not (folder / MANIFEST).exists():
            _write_manifest(folder, wanted)
        found = load_run(folder)
        check_same_run(folder, found, wanted)
        if found.exposure != wanted.exposure:
            write_exposure(wanted.exposure, folder)
        yield replace(found, exposure=wanted.exposure)


def check_same_run(folder: Path, found: Run, wanted: Run, *remedy: str) -> None:
    check_same(folder, _identity(found), _identity(wanted), _FREE, *remedy)
    if found.behaviour and wanted.behaviour:  # a run has none before version 3
        check_behaviour(folder, found.behaviour, wanted.behaviour, *remedy)


def write_asked(folder: Path, ids: Iterable[str]) -> None:
    content = {"format": ASKED_FORMAT, "version": ASKED_VERSION, "ids": sorted(ids)}
    write_json(folder / ASKED, content)


def withdraw_submission(folder: Path) -> None:
    """Before the results change, so that a run that is stopped does not look finished."""
    remove(folder / SUBMISSION)


def write_submission(folder: Path, run: Run) -> None:
    if run.answers:
        write_json(folder / SUBMISSION, dict(sorted(run.submission().items())))


def _identity(run: Run) -> dict[str, Any]:
    command = "solve" if run.answers else "embed"
    custom = {f"custom {name}": run.custom.get(name) for name in _SEAMS}
    return {"command": command, "backbone": run.backbone[:12], **run.settings, **custom}


def _write_manifest(folder: Path, run: Run) -> None:
    manifest = {
        "format": RUN_FORMAT,
        "version": RUN_VERSION,
        "answers": run.answers,
        "model": run.model,
        "backbone": run.backbone,
        "settings": run.settings,
        "custom": run.custom,
        "behaviour": run.behaviour,
        "centre": run.centre.tolist(),
    }
    write_json(folder / MANIFEST, manifest | ({"shard": run.shard} if run.shard else {}), indent=1)


def write_result(folder: Path, result: Result) -> None:
    data = {
        "format": RESULT_FORMAT,
        "version": RESULT_VERSION,
        "id": result.task.id,
        "task": result.task.to_json(),
        "error": result.error,
        "candidates": [[c.to_json() for c in ranked] for ranked in result.candidates],
        "variants": [asdict(variant) for variant in result.variants],
        "vectors": None if result.vectors is None else result.vectors.tolist(),
        "path": path_to_json(result.path),
        "losses": result.losses,
        "stages": [asdict(stage) for stage in result.stages],
        "steps_left_out": result.steps_left_out,
    }
    write_json(folder / RESULTS / file_name(result.task.id), data)


def file_name(id: str) -> str:
    """Readable, yet safe and distinct for any id, also where file names ignore letter case."""
    digest = hashlib.sha256(id.encode(errors="surrogatepass")).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9]', '_', id)[:40]}-{digest[:16]}.json"


def _read_result(path: Path, run: Run) -> Result:
    with intact(path, "delete it and resume the run to redo its task"):
        data = read_versioned(path, RESULT_FORMAT, RESULT_VERSION)
        variants = list(map(Variant.from_json, data["variants"]))
        if data["version"] < 3:
            data |= _stages_from_losses(data["losses"], run.settings)
        stages = tuple(map(StageRecord.from_json, data["stages"]))
        vectors = None
        if data["vectors"] is not None:
            shape = (len(variants), run.settings["depth"], len(run.centre))
            vectors = np.array(data["vectors"], np.float32).reshape(shape)
        with at(str(path)):
            candidates = tuple(
                tuple(Candidate(**c | {"grid": Grid(c["grid"])}) for c in ranked)
                for ranked in data["candidates"]
            )
            if data["version"] == 1:  # it has no confidences, but all that they are made from
                views = len(variants) * run.settings["views"]
                candidates = tuple(
                    estimate_confidences(ranked, stages, data["losses"], views)
                    for ranked in candidates
                )
            return Result(
                task=Parser().task(data["task"], data["id"]),
                error=data["error"],
                candidates=candidates,
                vectors=vectors,
                path=path_from_json(data, len(run.centre)),
                variants=tuple(variants),
                losses=data["losses"],
                stages=stages,
                steps_left_out=data["steps_left_out"],
            )


def _stages_from_losses(losses: dict[str, list[float]], settings: dict[str, Any]) -> dict[str, Any]:
    """Before version 3 there were only these three stages, so a name says what one did."""
    kinds = {
        "embedding": ("embed", ["embeddings"]),
        "backbone": ("backbone", ["backbone"]),
        "joint": ("backbone", ["embeddings", "backbone"]),
    }
    stages, left_out = [], 0
    for name, curve in losses.items():
        prefix, trained = kinds[name]
        stages.append({"name": name, "trained": trained, "max_scale": settings[f"{prefix}_scale"]})
        left_out += max(0, settings[f"{prefix}_steps"] - len(curve))
    return {"stages": stages, "steps_left_out": left_out}


@contextmanager
def intact(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise RulevecError(f"{path}: damaged ({error!r:.60}); {remedy}") from error
    except RulevecError as error:
        raise RulevecError(f"{error}; {remedy}") from error
