"""The commands that make a run: `solve` and `embed`."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tyro

import rulevec
from rulevec.analysis.scores import has_answers, solved
from rulevec.cli.flags import MethodFlag, Running, optional
from rulevec.cli.keeping import PICTURED, progress_in, spare_folder
from rulevec.cli.output import show, show_json, show_line, show_words, tell
from rulevec.config.fields import bounded
from rulevec.config.settings import Method
from rulevec.errors import RulevecError, UnusableTasksError
from rulevec.pictures import screens
from rulevec.results.embeddings import Neighbour
from rulevec.results.run import Run
from rulevec.tasks import larc
from rulevec.tasks.sets import training_tasks
from rulevec.tasks.task import TaskSet

if TYPE_CHECKING:
    from rulevec.model.model import Model

Top = Annotated[int, tyro.conf.arg(metavar="K", help="How many nearest rules to show.")]


@dataclass(frozen=True, kw_only=True)
class Solve(Running):
    """Answer tasks, and show the known rules nearest to each."""

    method: MethodFlag = "two-step"
    top: Top = 5
    time_limit: Annotated[
        float | None, optional("Share this time among the tasks, and answer them all.", "SECONDS")
    ] = None

    def run(self) -> None:
        bounded("top", self.top, 1)
        start, limit = time.monotonic(), self.time_limit
        with working(self, "solving", self.method, printed=PICTURED) as (model, tasks, options):
            if limit and limit > 0:  # loading counts too
                limit = max(limit - (time.monotonic() - start), 1e-9)
            run = rulevec.solve(model, tasks, time_limit=limit, **options)
        replace(self, out=options["out"])._show(run, model)
        _check_any_worked(run, "answered")

    def _show(self, run: Run, model: "Model") -> None:
        tasks = TaskSet(result.task for result in run.results.values())
        found = run.neighbours(model.embeddings, self.top)
        scores = rulevec.score(run, tasks) if any(map(has_answers, tasks)) else None
        if self.json:
            _tell_failures(run)
            words = larc.descriptions()
            summary = {id: _summary(run, id, described(found[id], words)) for id in run.results}
            show_json(
                _about(run, self.out) | {"tasks": summary, "scores": scores and scores.to_json()}
            )
            return
        if len(tasks) > PICTURED:
            show(screens.run_table(run, found), "")
        else:
            known = training_tasks(model.embeddings.ids)
            for id, result in run.results.items():
                show(screens.attempts_screen(result, run.views(result)))
                if found[id]:
                    show_neighbours("Nearest training tasks", found[id], lambda _: known)
        if scores and len(tasks) > 1:
            show(screens.scores_table(scores))
        else:
            show(*screens.seen_note([task.id for task in tasks if task in model.exposure]))
        if self.out:
            show_line(f"The run and its submission.json are in {self.out}")


@dataclass(frozen=True, kw_only=True)
class Embed(Running):
    """Fit a vector for each task's rule, and answer nothing."""

    method: MethodFlag = "embed"

    def run(self) -> None:
        printed = PICTURED if self.json else 0
        with working(self, "embedding", self.method, printed=printed) as (model, tasks, options):
            run = rulevec.embed(model, tasks, **options)
        replace(self, out=options["out"])._show(run, model)
        _check_any_worked(run, "embedded")

    def _show(self, run: Run, model: "Model") -> None:
        _tell_failures(run)
        fitted = run.embeddings
        if self.json:
            vectors = {
                id: fitted[id].vector.tolist() if id in fitted else None for id in run.results
            }
            show_json(_about(run, self.out) | {"embeddings": vectors})
            return
        show(screens.neighbours_table(run.neighbours(model.embeddings, 1)))
        show_line(f"Embeddings fitted: {len(fitted)} of {len(run.results)}. They are in {self.out}")


@contextmanager
def working(
    flags: Running, label: str, method: Method, *, printed: float = math.inf
) -> Iterator[tuple["Model", TaskSet, dict[str, Any]]]:
    """The work on more than `printed` tasks is kept, with or without `--out`."""
    tasks = rulevec.load_tasks(flags.tasks)  # first, so that a slip does not wait for torch
    model = rulevec.load_model(flags.model, device=flags.device)
    options, spare = flags.options() | {"method": method}, None
    if not flags.out and len(tasks) > printed:
        options["out"] = spare = spare_folder(type(flags).__name__.lower(), model, tasks, options)
    with progress_in(label, spare) as progress:
        try:
            yield model, tasks, options | {"progress": progress}
        except UnusableTasksError as error:
            raise RulevecError(f"{flags.tasks}: {error}") from error


def show_neighbours(title: str, found: Sequence[Neighbour], known: screens.TasksOf) -> None:
    show(screens.neighbours_screen(title, found, known))
    show_words(neighbour.id for neighbour in found)


def _check_any_worked(run: Run, done: str) -> None:
    errors = [result.error for result in run.results.values()]
    if errors and all(errors):
        raise RulevecError(f"no task was {done}; the first failed as {errors[0]}")


def _tell_failures(run: Run) -> None:
    for id, result in run.results.items():
        if result.error:
            tell(f"warning: task {id!r}: {result.error}")


def _about(run: Run, out: Path | None) -> dict[str, Any]:
    folder = None if out is None else str(out)
    return {"model": run.model, "backbone": run.backbone, "settings": run.settings, "run": folder}


def described(found: Sequence[Neighbour], words: Mapping[str, str]) -> list[dict[str, Any]]:
    def extra(id: str) -> dict[str, str]:
        return {"description": words[id], "credit": larc.CREDIT} if id in words else {}

    return [asdict(neighbour) | extra(neighbour.id) for neighbour in found]


def _summary(run: Run, id: str, neighbours: list[dict[str, Any]]) -> Mapping[str, Any]:
    result = run.results[id]
    return {
        "solved": solved(result),
        "attempts": [[c.to_json() for c in ranked[:2]] for ranked in result.ranked()],
        "neighbours": neighbours,
        "steps_left_out": result.steps_left_out,
        "seen": result.task in run.exposure,
        "error": result.error,
    }
