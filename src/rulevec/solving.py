"""Tasks in, a run out: the entry points `adapt`, `apply`, `solve`, `embed` and `similar`."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike

from rulevec.errors import RulevecError, RulevecWarning, UnusableTasksError, at
from rulevec.model.model import Model
from rulevec.results.embeddings import Embedding, Neighbour, check_count
from rulevec.results.folder import SUBMISSION, open_run, write_result
from rulevec.results.run import Result, Run
from rulevec.results.votes import Candidate
from rulevec.settings import Method, Preset, Settings, resolve
from rulevec.storage import write_json
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Demonstrations, Task, TaskSet, as_tasks
from rulevec.tasks.variants import Variant
from rulevec.training.adaptation import Advance, adapt_all
from rulevec.training.fitted import Fitted, check_fits

Progress = Callable[[float, int], None]
"""Called with the number of tasks done, in fractions, and the number of all."""

_TYPICAL_TOKENS = 128  # of one sample


def adapt(
    model: Model,
    task: Task,
    *,
    method: Method = "two-step",
    preset: Preset | None = None,
    **settings: Any,
) -> Fitted:
    """Fit `model` to the demonstrations of one task. The model itself does not change."""
    chosen = resolve(preset, model.device.type, method=method, **settings)
    if not isinstance(task, Task):
        raise RulevecError(f"adapt takes one Task, not {task!r:.30}; pick one with tasks[id]")
    with at(f"task {task.id!r}"):
        _check_task(task, model, answers=False)
        fitted = next(adapt_all(model, [Demonstrations.of(task)], chosen, lambda _: None))
        fitted.check_finite()
    return fitted


def apply(
    model: Model, embedding: Embedding, grid: Grid | ArrayLike, **settings: Any
) -> tuple[Candidate, ...]:
    """Carry out any embedding's rule on `grid` with the model's own backbone. Best answer first.

    With no demonstrations to go by, views leave room for an answer as large as the input.
    """
    model.embeddings.check_backbone(embedding.backbone)
    grid = Grid(grid)
    return Fitted(
        model=model,
        settings=resolve("quick", model.device.type, method="embed", **settings),
        demonstrations=Demonstrations(((grid, grid),)),
        variants=[Variant()],
        vectors=torch.tensor(embedding.vector, dtype=torch.float32, device=model.device)[
            None, None
        ],
        backbone=model.backbone,
        losses={},
    ).predict(grid)


def solve(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    method: Method = "two-step",
    preset: Preset | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Run:
    """Fit each task and answer its test inputs. With `out`, keep the run there or resume it."""
    chosen = resolve(preset, model.device.type, method=method, **settings)
    return _run(model, as_tasks(tasks), chosen, out, progress, answers=True)


def embed(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    method: Method = "embed",
    preset: Preset | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Run:
    """Fit each task's embedding and answer nothing. They are in the run's `embeddings`."""
    chosen = resolve(preset, model.device.type, method=method, **settings)
    if chosen.method != "full":  # neither other variants nor a second stage change the embedding
        chosen = replace(chosen, method="embed", variants=settings.get("variants", 1))
    return _run(model, as_tasks(tasks), chosen, out, progress, answers=False)


def similar(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    top: int = 5,
    among: Run | None = None,
    **options: Any,
) -> dict[str, list[Neighbour]]:
    """Each task's nearest rules among the model's training tasks, or those of a run.

    `options` are those of `embed`. A task that failed has no neighbours, and a warning says why.
    """
    check_count(top)
    known = model.embeddings if among is None else among.embeddings
    known.check_backbone(model.embeddings.backbone)
    run = embed(model, tasks, **options)
    for id, result in run.results.items():
        if result.error:
            warnings.warn(f"task {id!r}: {result.error}", RulevecWarning, stacklevel=2)
    return run.neighbours(known, top)


def _run(
    model: Model,
    tasks: TaskSet,
    settings: Settings,
    out: str | os.PathLike[str] | None,
    progress: Progress | None,
    *,
    answers: bool,
) -> Run:
    refused = _refusals(tasks, model, answers)
    empty = Run(
        answers=answers,
        model=model.name,
        backbone=model.embeddings.backbone,
        settings=asdict(settings),
        centre=model.embeddings.centre,
    )
    folder = None if out is None else Path(out).expanduser()
    with open_run(folder, empty) if folder else nullcontext(empty) as run:

        def keep(result: Result) -> None:
            if folder:
                write_result(folder, result)
            run.results[result.task.id] = result

        for result in [*_with_new_answers(run, tasks, folder), *refused]:
            keep(result)
        waiting = [task for task in tasks if task.id not in run.results]
        done = float(len(tasks) - len(waiting))

        def advance(more: float) -> None:
            nonlocal done
            done = min(done + more, len(tasks))
            if progress:
                progress(done, len(tasks))

        advance(0)
        for result in _results(model, waiting, settings, advance, answers):
            keep(result)
        advance(len(tasks))
        if folder and answers:
            write_json(folder / SUBMISSION, dict(sorted(run.submission().items())))
        return replace(run, results={task.id: run.results[task.id] for task in tasks})


def _refusals(tasks: TaskSet, model: Model, answers: bool) -> list[Result]:
    """A failed result for each task that cannot run. It is an error if that is all of them."""
    refused = []
    for task in tasks:
        try:
            _check_task(task, model, answers=answers)
        except RulevecError as error:
            refused.append(Result(task=task, error=str(error)))
    if len(refused) == len(tasks):
        cause = f"task {refused[0].task.id!r}: {refused[0].error}" if refused else "no tasks given"
        raise UnusableTasksError(cause)
    return refused


def _check_task(task: Task, model: Model, *, answers: bool) -> None:
    for index, (source, target) in enumerate(Demonstrations.of(task).pairs):
        check_fits(source, f"train[{index}].input", model)
        check_fits(target, f"train[{index}].output", model)
    if answers and not task.test:
        raise RulevecError("no test inputs, so nothing to answer; embed and similar need none")
    for index, pair in enumerate(task.test if answers else ()):
        check_fits(pair.input, f"test[{index}].input", model)


def _with_new_answers(run: Run, tasks: TaskSet, folder: Path | None) -> list[Result]:
    """Finished results whose task now comes with other answers. Any other change is refused."""
    changed = [t for t in tasks if t.id in run.results and run.results[t.id].task != t]
    for task in changed:
        if run.results[task.id].task.without_answers() != task.without_answers():
            raise RulevecError(
                f"{folder} holds a different task with the id {task.id!r}; choose another folder"
            )
    return [replace(run.results[task.id], task=task) for task in changed]


def _results(
    model: Model, tasks: Sequence[Task], settings: Settings, advance: Advance, answers: bool
) -> Iterator[Result]:
    """Fit in groups just large enough to fill a pass, so that an interruption costs little."""
    samples = settings.variants * settings.starts * settings.embed_batch
    size = 1 if settings.dropout else max(1, settings.token_budget // (samples * _TYPICAL_TOKENS))
    for first in range(0, len(tasks), size):
        group = tasks[first : first + size]
        fits = adapt_all(model, [Demonstrations.of(task) for task in group], settings, advance)
        for task in group:
            yield _result(task, next(fits), answers)


def _result(task: Task, fitted: Fitted, answers: bool) -> Result:
    try:
        fitted.check_finite()
    except RulevecError as error:
        return Result(task=task, error=str(error))
    return Result(
        task=task,
        candidates=tuple(fitted.predict(pair.input) for pair in task.test) if answers else (),
        vectors=fitted.vectors.cpu().numpy(),
        variants=tuple(fitted.variants),
        losses=fitted.losses,
    )
