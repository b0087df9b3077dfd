"""Teaching a model new rules while it rehearses the old, and measuring both before and after."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from rulevec.arguments import public
from rulevec.engine.packed import passes_of
from rulevec.errors import RulevecError, at, counted, some, warn
from rulevec.family.family import Family
from rulevec.model.backend import in_default_modes
from rulevec.model.canvas import longest_side, place
from rulevec.model.model import Model
from rulevec.pretraining.data import fitting_pairs
from rulevec.pretraining.distributed import World
from rulevec.pretraining.folder import MANIFEST
from rulevec.pretraining.pretrain import (
    OnMetrics,
    Training,
    as_sets,
    check_not_replaced,
    deadline_in,
    split_family,
)
from rulevec.pretraining.recipes import FIXED, Recipe, finetuning, on_device
from rulevec.pretraining.trainer import exactly_right
from rulevec.runner.driver import Progress
from rulevec.runner.solving import embed
from rulevec.seeds import stream
from rulevec.storage.folders import claimed
from rulevec.tasks.sets import load_tasks
from rulevec.tasks.task import Demonstrations, Task, TaskSet, as_tasks
from rulevec.tools.analysis.geometry import retrieval_ranks

_PAIRS, _RULES = 512, 16  # the most on which accuracy and retrieval are measured
_SPARED = 10  # a task without test answers holds out one of so many demonstrations


@dataclass(frozen=True, kw_only=True)
class Figures:
    """The figures are percentages, or None where there is nothing to measure them on."""

    accuracy: float | None
    """The share of held-out pairs that one view gets right with the rule's own embedding."""
    pairs: int
    retrieval: float | None
    """The share of rules that, fitted anew, are nearest to their own embedding."""
    rules: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Finetuned:
    """`before` and `after` hold the figures of the `new` rules and of the `old`."""

    model: Model
    before: dict[str, Figures]
    after: dict[str, Figures]


@public
@in_default_modes
def finetune(
    model: Model,
    data: Task | Iterable[Task] | Family,
    *,
    out: str | os.PathLike[str],
    old: Task | Iterable[Task] | Sequence[TaskSet] | None = None,
    minutes: float | None = None,
    replace: bool = False,
    progress: OnMetrics | None = None,
    embed_progress: Progress | None = None,
    **settings: Any,
) -> Finetuned:
    """Add the rules of `data` to `model`, and write the new model to the folder `out`.

    Half of the pairs come from `old`, the tasks of the rules that it knows. By default those are
    looked up in ARC's training sets. It stops, resumes and calls `progress` as `pretrain`
    does. Before that, `embed` fits the new rules' first embeddings and calls `embed_progress`.
    A `Family` as `data` teaches its words, and `progress` is then told the `family_accuracy`.
    """
    deadline, recipe = deadline_in(minutes), _recipe(model, settings)
    folder = Path(out).expanduser()
    check_not_replaced(model, folder)
    family, tasks = split_family(data)
    with at("data"):
        new = TaskSet(map(_with_held_out, as_tasks(tasks)))
    if taken := [id for id in new.ids if id in model.embeddings]:
        raise RulevecError(f"{model.name} already has rules called {some(taken)}; rename the tasks")
    rehearsed = _old_sets(model, old)
    with claimed(folder, MANIFEST):  # a wrong folder is refused before any work
        start = model if family and not new else _with_rows(model, new, recipe, embed_progress)
    new = TaskSet(task for task in new if task.id in start.embeddings)
    sets, repeats = [new, *rehearsed], _halves(new, rehearsed)
    kept = model.embeddings.ids
    training = Training(
        recipe, sets, repeats, start, folder, replace, kept=kept, family=family, new_variants=False
    )
    tuned = training.run(World(device=model.device), deadline, progress)
    tuned = dataclasses.replace(tuned, asked_device=model.asked_device)
    kinds = {"new": list(new), "old": [task for tasks in rehearsed for task in tasks]}
    before, after = (
        {kind: _measure(each, tasks, recipe) for kind, tasks in kinds.items()}
        for each in (start, tuned)
    )
    return Finetuned(model=tuned, before=before, after=after)


def _recipe(model: Model, settings: dict[str, Any]) -> Recipe:
    """The model is trained on at the scales and with the loss that its fitting defaults name."""
    if fixed := FIXED & settings.keys():
        raise RulevecError(f"{min(fixed)} is the model's own, and cannot change")
    rows, defaults = model.variant_rows, model.defaults
    own: dict[str, Any] = model.shape | {
        "variants": rows.vectors.shape[1] if rows else 1,
        "max_scale": defaults.get("embed_scale", 0),
        "foreground": defaults.get("foreground", 1.0),
    }
    return on_device(finetuning(), model.device.type).but(**own | settings)


def _with_held_out(task: Task) -> Task:
    spared = len(task.train) // _SPARED
    if not spared or any(pair.output for pair in task.test):
        return task
    return Task(task.id, task.train[:-spared], task.train[-spared:])


def _old_sets(model: Model, old: Task | Iterable[Task] | Sequence[TaskSet] | None) -> list[TaskSet]:
    known = model.embeddings
    given = as_sets(_public_tasks(known.ids) if old is None else old, "old")
    if unknown := [task.id for tasks in given for task in tasks if task.id not in known]:
        raise RulevecError(f"old: the model {model.name} has no rules called {some(unknown)}")
    lacking = sorted(set(known.ids).difference(*(tasks.ids for tasks in given)))
    if len(lacking) == len(known):
        raise RulevecError(f"old must be the tasks that the model {model.name} was trained on")
    if lacking:
        warn(
            f"{counted(len(lacking), 'old rule')} ({some(lacking)}) cannot be rehearsed, and may "
            "be forgotten; give all the model's tasks as old"
        )
    return given


def _public_tasks(ids: Sequence[str]) -> list[Task]:
    """Look the ids up in ARC-AGI-1's training set, and the rest in what ARC-AGI-2's adds."""
    found: dict[str, Task] = {}
    for name in ("arc1/train", "arc2/clean"):
        if lacking := set(ids) - found.keys():
            found |= {task.id: task for task in load_tasks(name) if task.id in lacking}
    return list(found.values())


def _with_rows(model: Model, tasks: TaskSet, recipe: Recipe, progress: Progress | None) -> Model:
    """Add to the model's table an embedding for each task, fitted by Embed-TTT."""
    options: dict[str, Any] = {"seed": recipe.seed, "precision": recipe.precision}
    run = embed(model, tasks, order="given", progress=progress, **options)  # as in training
    for id, result in run.results.items():
        if result.error:
            warn(f"left out the task {id!r}: {result.error}")
    if not run.embeddings:
        raise RulevecError("none of the new tasks could be fitted")
    return dataclasses.replace(model, embeddings=model.embeddings.updated(run.embeddings))


def _halves(new: TaskSet, old: Sequence[TaskSet]) -> list[int]:
    """How often each set's pairs must count, for the new ones to be about half of all."""
    ours, theirs = (sum(len(t.train) for s in sets for t in s) for sets in ([new], old))
    return [max(1, round(theirs / max(1, ours))), *[max(1, round(ours / theirs))] * len(old)]


def _measure(model: Model, tasks: Sequence[Task], recipe: Recipe) -> Figures:
    """Measure a model on pairs, placements and rules that are the same for every model."""
    table, limit = model.embeddings, longest_side(recipe.canvas)
    rng, rows = stream(recipe.seed, "figures"), {id: row for row, id in enumerate(table.ids)}
    pairs = [(x, y, rows[task.id]) for task in tasks for x, y in fitting_pairs(task.test, limit)]
    chosen = [pairs[number] for number in rng.permutation(len(pairs))[:_PAIRS]]
    samples = [place(x, y, row, rng, recipe.canvas, recipe.max_scale) for x, y, row in chosen]
    vectors = torch.tensor(table.vectors, device=model.device)
    passes = passes_of(model.backbone, model.canvas, recipe.token_budget)
    accuracy = exactly_right(passes, vectors, samples)

    usable = list({t.id: t for t in tasks if Demonstrations.of(t, limit).pairs}.values())
    rules = [usable[number] for number in rng.permutation(len(usable))[:_RULES]]
    retrieval = None
    if rules:  # by another seed than the one that gave the new rows
        fitted = embed(model, rules, seed=recipe.seed + 1, order="given").embeddings
        retrieval = 100 * list(retrieval_ranks(fitted, table).values()).count(1) / len(rules)
    return Figures(accuracy=accuracy, pairs=len(samples), retrieval=retrieval, rules=len(rules))
