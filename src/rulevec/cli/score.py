"""The commands that judge answers: `score`, `compare`, `rerank` and `report`."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import rulevec
from rulevec.cli.fitting import Fitting
from rulevec.cli.flags import (
    Backbone,
    Device,
    Json,
    LabelSources,
    ModelSource,
    OwnMethodFlag,
    Positional,
    Tasks,
    flag,
    load_model,
    merged_labels,
)
from rulevec.cli.output import progress_bar, show, show_json
from rulevec.errors import RulevecError, counted
from rulevec.storage.files import check_not_input
from rulevec.tasks.sets import split_source
from rulevec.tasks.task import TaskSet
from rulevec.tools.judging.by_familiarity import ByFamiliarity

if TYPE_CHECKING:
    from rulevec.model.model import Model

T = TypeVar("T")

_SOURCE = "A run folder, a submission file, or a folder with a file for each task."
_WEIGHTED = f"{_SOURCE} FILE=0.6 says that you expect 60% of its first attempts to be right."
_STAGE = "Score a run as it stood after this stage, such as embedding."
_Tasks = Annotated[str, flag("The tasks that were answered.", "TASKS")]
_By = Annotated[Literal["familiarity"] | None, flag("Also judge by each task's familiarity.")]
_FAMILIAR = "The model whose training decides what is familiar. Default: the default model."


@dataclass(frozen=True, kw_only=True)
class _Judging:
    labels: LabelSources = ()
    by: _By = None
    plot: Annotated[Path | None, flag("Draw that in a .png, .svg or .pdf.", "FILE")] = None
    model: Annotated[str | None, flag(_FAMILIAR, "M")] = None
    backbone: Backbone = None
    device: Device = "auto"
    json: Json = False

    def judged(self, judge: Callable[..., T], source: str) -> T:
        """Call `judge` with the tasks, their labels, and their familiarity if that is asked for."""
        tasks, labels = rulevec.load_tasks(source), merged_labels(self.labels) or None
        if not (self.by or self.plot):
            if self.model or self.backbone:
                raise RulevecError("a model plays a part only with --by familiarity")
            return judge(tasks, labels=labels)
        if self.plot:
            import_module("rulevec.display.figures").check(self.plot)
        with warnings.catch_warnings(action="ignore"):
            judge(tasks)  # so that a mistake shows before the model's work
        model = load_model(self.model, self.backbone, self.device)
        scored = TaskSet(task for task in tasks if task.has_answers)
        return judge(tasks, labels=labels, by=_familiarities(model, source, scored))

    def draw(self, solvers: Mapping[str, ByFamiliarity], k: int) -> None:
        if self.plot:
            figure = import_module("rulevec.tools.judging.plot").by_quartile(solvers, k)
            import_module("rulevec.display.figures").save(figure, self.plot, dpi=200)


def _familiarities(model: "Model", source: str, tasks: TaskSet) -> Mapping[str, float]:
    """Keep the work in the cache, so that the next solver is judged at once."""
    cache = import_module("rulevec.runner.cache")  # only now, as it imports torch
    out = cache.spare_folder("familiar", os.path.abspath(source), model, tasks, {})
    with progress_bar("finding each task's familiarity") as progress:
        return rulevec.familiarity(model, tasks, out=out, progress=progress)


@dataclass(frozen=True, kw_only=True)
class Score(_Judging):
    """Score a submission or a run. Tasks that it leaves out count as wrong."""

    submission: Annotated[Positional[Path], flag(_SOURCE, "SUBMISSION_OR_RUN")]
    tasks: Tasks
    attempted: Annotated[bool, flag("Score only the tasks that it tried.")] = False
    stage: Annotated[str | None, flag(_STAGE, "NAME")] = None

    def run(self) -> None:
        score = partial(rulevec.score, self.submission, attempted=self.attempted, stage=self.stage)
        scores = self.judged(score, self.tasks)
        if scores.familiarity:
            self.draw({self.submission.name: scores.familiarity}, 2)
        if self.json:
            show_json(scores.to_json())
        else:
            show(*scores.display())


@dataclass(frozen=True, kw_only=True)
class Compare(_Judging):
    """Test whether one run or submission solves more than another."""

    a: Annotated[Positional[Path], flag(_SOURCE, "A")]
    b: Annotated[Positional[Path], flag("The run or submission to compare it with.", "B")]
    tasks: _Tasks
    k: Annotated[int, flag("The attempts that count: 1 or 2.", default=True)] = 2
    attempted: Annotated[bool, flag("Score only the tasks that both tried.")] = False

    def run(self) -> None:
        compare = partial(rulevec.compare, self.a, self.b, k=self.k, attempted=self.attempted)
        found = self.judged(compare, self.tasks)
        if both := found.familiarity:
            self.draw({f"A: {self.a.name}": both.a, f"B: {self.b.name}": both.b}, self.k)
        if self.json:
            show_json(found.to_json())
        else:
            show(*found.display(str(self.a), str(self.b)))


@dataclass(frozen=True, kw_only=True)
class Rerank(Fitting):
    """Pool solvers' attempts, and keep the two that are most likely right."""

    submissions: Annotated[Positional[tuple[Path, ...]], flag(_WEIGHTED, "SUBMISSION…")]
    tasks: _Tasks
    out: Annotated[Path, flag("The file to write.", "FILE", default=True)] = Path("reranked.json")
    replace: Annotated[bool, flag("Replace an earlier submission of that name.")] = False
    method: OwnMethodFlag = None

    def run(self) -> None:
        check_not_input(self.out.expanduser(), split_source(self.tasks)[:1])
        tasks = rulevec.load_tasks(self.tasks)
        options = self.options(out=self.out, replace=self.replace, method=self.method)
        model = self.load_model(f"{self.out}.work")
        found = list(map(_with_weight, self.submissions))
        paths, weights = [path for path, _ in found], [weight for _, weight in found]
        with progress_bar("reranking") as progress:
            rulevec.rerank(model, paths, tasks, weights=weights, progress=progress, **options)
        show(f"Wrote the best two attempts at {counted(len(tasks), 'task')} to {self.out}.")


def _with_weight(given: Path) -> tuple[Path, float | None]:
    """Split `FILE=WEIGHT`, unless a file has that whole name."""
    name, _, weight = str(given).rpartition("=")
    if not name or os.path.exists(given.expanduser()):
        return given, None
    try:
        return Path(name), float(weight)
    except ValueError as error:
        raise RulevecError(f"no file {given}, and {weight!r} is not a weight") from error


@dataclass(frozen=True, kw_only=True)
class Report:
    """Write one HTML page: scores, a table of the tasks, and a map of their rules."""

    runs: Annotated[Positional[tuple[Path, ...]], flag("Runs, audits or submissions.", "RUN…")] = ()
    out: Annotated[Path, flag("The page to write.", "FILE", default=True)] = Path("report.html")
    tasks: Annotated[str | None, flag("The tasks, if the runs lack them.", "TASKS")] = None
    labels: LabelSources = ()
    among: Annotated[tuple[str, ...], flag("Public sets to map, or all.", "SET…")] = ()
    model: ModelSource = None
    backbone: Backbone = None
    training: Annotated[str | None, flag("Your model's training tasks.", "TASKS")] = None
    by: Annotated[Literal["familiarity"] | None, flag("Find it for tasks that lack it.")] = None

    def run(self) -> None:
        rulevec.report(
            *self.runs,
            out=self.out,
            labels=merged_labels(self.labels),
            tasks=None if self.tasks is None else rulevec.load_tasks(self.tasks),
            among=self.among,
            by=self.by,
            training=None if self.training is None else rulevec.load_tasks(self.training),
            model=load_model(self.model, self.backbone, "cpu") if self.model else None,
        )
        show(f"Wrote {self.out}; open it in a browser.")
