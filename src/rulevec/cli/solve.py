"""The commands that answer tasks or fit their embeddings: `solve`, `embed`, `apply` and `merge`."""

import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import rulevec
from rulevec.arguments import bounded
from rulevec.cli.fitting import OnTasks
from rulevec.cli.flags import (
    Backbone,
    Device,
    Json,
    MethodFlag,
    ModelSource,
    Out,
    OwnMethodFlag,
    Positional,
    Shards,
    flag,
    load_model,
)
from rulevec.cli.output import described, near, show, show_json, show_words, tell
from rulevec.display import PICTURED
from rulevec.errors import RulevecError, counted
from rulevec.model.embeddings import Embedding, Embeddings
from rulevec.model.neighbours import NeighboursByTask
from rulevec.runner.results import Run
from rulevec.tasks.sets import load_grids
from rulevec.tasks.task import TaskSet
from rulevec.tools.judging.scores import seen_note
from rulevec.ttt.display import attempts_gallery

_RULES = (
    "A task's id, or a sentence in quotes. A then B runs one after the other, and "
    "A=WEIGHT B=WEIGHT mixes them."
)


@dataclass(frozen=True, kw_only=True)
class Solve(OnTasks):
    """Answer tasks, and show the known rules nearest to each."""

    out: Out = None
    method: OwnMethodFlag = None
    top: Annotated[int, flag("How many nearest rules to show.", "K", default=True)] = 5
    time_limit: Annotated[float | None, flag("End within this time.", "SECONDS")] = None
    cluster: Shards = field(default_factory=Shards)

    def run(self) -> None:
        bounded("top", self.top, 1)
        start, limit = time.monotonic(), self.time_limit
        with self.working("solving", PICTURED, method=self.method) as (model, tasks, options):
            if limit and limit > 0:  # loading counts too
                limit = max(limit - (time.monotonic() - start), 1e-9)
            run = rulevec.solve(model, tasks, time_limit=limit, **options)
        tasks = TaskSet(result.task for result in run.results.values())
        nearest, out = rulevec.similar(model, run, top=self.top), options["out"]
        scores = rulevec.score(run, tasks) if any(task.has_answers for task in tasks) else None
        if self.json:
            summary = {id: _summary(run, id, each) for id, each in described(nearest).items()}
            show_json(_about(run, out) | {"tasks": summary, "scores": scores and scores.to_json()})
        else:
            _show_answers(run, nearest)
            seen = seen_note([task.id for task in tasks if task in model.exposure])
            show(*(scores.display() if scores and len(tasks) > 1 else seen))
        if out and not self.json:
            show(f"The run and its submission.json are in {out}")
        _tell_failures(run, "answered", each=self.json)


def _show_answers(run: Run, nearest: NeighboursByTask) -> None:
    if len(run.results) > PICTURED:
        show(run.table(nearest))
        return
    for id, result in run.results.items():
        show(*run.attempts_display(result))
        if nearest[id]:
            show(*nearest[id].display("Nearest training tasks"))
            show_words(near(nearest[id]))


def _summary(run: Run, id: str, neighbours: list[dict[str, Any]]) -> Mapping[str, Any]:
    result = run.results[id]
    return {
        "solved": result.solved,
        "attempts": [[c.to_json() for c in ranked[:2]] for ranked in result.ranked()],
        "neighbours": neighbours,
        "steps_left_out": result.steps_left_out,
        "seen": result.task in run.exposure,
        "error": result.error,
    }


def _about(run: Run, out: Path | None) -> dict[str, Any]:
    folder = None if out is None else str(out)
    return {"model": run.model, "backbone": run.backbone, "settings": run.settings, "run": folder}


def _tell_failures(run: Run, done: str, *, each: bool) -> None:
    errors = {id: result.error for id, result in run.results.items() if result.error}
    if each:
        for id, error in errors.items():
            tell(f"warning: task {id!r}: {error}")
    if errors and len(errors) == len(run.results):
        raise RulevecError(f"no task was {done}; the first failed as {next(iter(errors.values()))}")


@dataclass(frozen=True, kw_only=True)
class Embed(OnTasks):
    """Fit a vector for each task's rule, and answer nothing."""

    out: Out = None
    method: MethodFlag = "embed"
    cluster: Shards = field(default_factory=Shards)

    def run(self) -> None:
        printed = PICTURED if self.json else 0
        with self.working("embedding", printed, method=self.method) as (model, tasks, options):
            run = rulevec.embed(model, tasks, **options)
        fitted, out = run.embeddings, options["out"]
        if self.json:
            vectors = {id: _vector_or_chain(each) for id, each in fitted.items()}
            show_json(_about(run, out) | {"embeddings": dict.fromkeys(run.results) | vectors})
        else:
            show(rulevec.similar(model, run, top=1).table())
            show(f"Embeddings fitted: {len(fitted)} of {len(run.results)}. They are in {out}")
        _tell_failures(run, "embedded", each=True)


def _vector_or_chain(embedding: Embedding) -> Any:
    return (embedding.vector if embedding.first is None else embedding.chain).tolist()


@dataclass(frozen=True, kw_only=True)
class Apply:
    """Carry out a known rule, a fitted one, a sentence, a chain or a mix on any grid."""

    rules: Annotated[Positional[tuple[str, ...]], flag(_RULES, "RULE…")]
    to: Annotated[str, flag("A grid as JSON, a file of it, or tasks with test inputs.", "GRID")]
    among: Annotated[Path | None, flag("Look for the ids in this run first.", "RUN")] = None
    model: ModelSource = None
    backbone: Backbone = None
    views: Annotated[int, flag("How many placements of the grid vote.", default=True)] = 8
    scale: Annotated[int | None, flag("Largest scale factor; 0 for no limit. Default: 2.")] = None
    device: Device = "auto"
    json: Json = False

    def run(self) -> None:
        grids = load_grids(self.to)
        model = load_model(self.model, self.backbone, self.device, self.among)
        known, wording = model.embeddings, import_module("rulevec.tools.wording")
        if self.among:
            known = known.updated(rulevec.load_run(self.among).embeddings)
        chain = []
        for weights in [_weights(link, known) for link in _links(self.rules, known)]:
            said = {x: wording.embedding_of(model, x).vector for x in weights if x not in known}
            chain.append(known.updated(known.alike(said, "words")).mix(weights))
        options: dict[str, Any] = {"views": self.views, "scale": self.scale}
        answers = [
            rulevec.apply(model, chain[0], grid, then=chain[1:], **options) for grid in grids
        ]
        if self.json:
            show_json([[candidate.to_json() for candidate in ranked] for ranked in answers])
        else:
            for grid, ranked in zip(grids, answers, strict=True):
                show(attempts_gallery("input", rulevec.Pair(grid), ranked, self.views))


def _links(words: tuple[str, ...], known: Embeddings) -> list[list[str]]:
    """Split the words at each `then`, unless a task has that id."""
    links: list[list[str]] = [[]]
    for word in words:
        if word.lower() == "then" and word not in known:
            links.append([])
        else:
            links[-1].append(word)
    if not all(links):
        raise RulevecError("give a rule, and with then one on each side of it")
    return links


def _weights(rules: list[str], known: Embeddings) -> dict[str, float]:
    """Read `ID=WEIGHT` for each rule of a mix. A single rule without a weight counts as 1."""
    plain = [rule for rule in rules if rule in known or "=" not in rule]
    if len(plain) > 1:
        a, b, *_ = map(shlex.quote, plain)
        raise RulevecError(
            f"say how {a} and {b} go together: `{a} then {b}` runs one after the other, and "
            f"`{a}=0.5 {b}=0.5` mixes them; a sentence goes in quotes"
        )
    weights = dict.fromkeys(plain, 1.0)
    for rule in rules:
        if rule not in plain:
            id, _, text = rule.rpartition("=")
            try:
                weights[id] = weights.get(id, 0.0) + float(text)
            except ValueError as error:
                raise RulevecError(f"{rule!r}: a weight is a number, written like -0.5") from error
    return weights


@dataclass(frozen=True, kw_only=True)
class Merge:
    """Join runs with the same settings, such as the shards of a job array."""

    runs: Annotated[Positional[tuple[Path, ...]], flag("Run folders.", "RUN…")]
    out: Annotated[Path, flag("The run to make or add to.", "RUN")]

    def run(self) -> None:
        merged = rulevec.merge(*self.runs, out=self.out)
        total = counted(len(merged.asked | merged.results.keys()), "task")
        show(f"{self.out} holds {len(merged.results):,} of {total}.")
