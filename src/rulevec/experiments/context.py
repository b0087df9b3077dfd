"""What an experiment works with: models and runs that are kept on disk, and its measurements."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

import rulevec
from rulevec import Model, Run, Task, TaskSet
from rulevec.analysis.scores import wilson
from rulevec.config.settings import Method
from rulevec.experiments.scales import Name, Scale, ScaleName, Size
from rulevec.pictures import figures

Progress = Callable[[float, int, str], None]
"""Called with the work done and in all, in steps or tasks, and the name of the piece of work."""

COMPARED: tuple[Method, ...] = ("embed", "full")
TITLES = {"embed": "Embed-TTT", "full": "Full-TTT"}


@dataclass(frozen=True, kw_only=True)
class Measure:
    """One figure from one seed."""

    metric: str
    method: str
    value: float
    tasks: int
    paper: float | None = None
    interval: tuple[float, float] | None = None


def share(
    metric: str, method: str, hits: Collection[float], paper: float | None = None
) -> list[Measure]:
    """The mean of one 0..1 outcome a task, in percent, with its 95% interval. None for no tasks."""
    if not hits:
        return []
    e = wilson(fmean(hits), len(hits))
    interval = (e.low, e.high)
    return [
        Measure(
            metric=metric,
            method=method,
            value=e.value,
            tasks=len(hits),
            paper=paper,
            interval=interval,
        )
    ]


def mean(metric: str, method: str, values: ArrayLike, paper: float | None = None) -> Measure:
    """Of one number for each task, with its 95% interval."""
    numbers = np.asarray(values, float)
    value, margin = float(numbers.mean()), 1.96 * float(numbers.std()) / len(numbers) ** 0.5
    interval = (value - margin, value + margin)
    return Measure(
        metric=metric,
        method=method,
        value=value,
        tasks=len(numbers),
        paper=paper,
        interval=interval,
    )


def gain(metric: str, method: str, run: Run, base: Run, paper: float | None = None) -> Measure:
    """How many points of pass@2 `run` has over `base`, on its tasks, with a paired interval."""
    tasks = [result.task for result in run.results.values()]
    found = rulevec.compare(run, base, tasks, attempted=True)
    e = found.difference
    return Measure(
        metric=metric,
        method=method,
        value=e.value,
        tasks=found.tasks,
        paper=paper,
        interval=(e.low, e.high),
    )


def tasks_right(run: Run, k: int = 2) -> list[bool]:
    return [right == 1 for right in pairs_right(run, k).values()]


def pairs_right(run: Run, k: int = 1) -> dict[str, float]:
    """Each task's share of test inputs that one of `k` attempts gets right."""
    scores = {id: rulevec.score(run, result.task) for id, result in run.results.items()}
    return {
        id: (s.pass_at_1 if k == 1 else s.pass_at_2).pair.value / 100 for id, s in scores.items()
    }


def smallest(tasks: TaskSet, count: int | None) -> TaskSet:
    """The `count` tasks whose largest demonstration grid has the fewest cells, in their order."""

    def size(task: Task) -> int:
        return max(len(g.cells) for pair in task.train for g in (pair.input, pair.output) if g)

    chosen = {task.id for task in sorted(tasks, key=size)[:count]}
    return TaskSet((task for task in tasks if task.id in chosen), tasks.labels)


@dataclass(frozen=True, kw_only=True)
class Context:
    """One experiment at one seed. Work that is already in `work` is read, not done again."""

    name: Name
    scale_name: ScaleName
    scale: Scale
    size: Size
    seed: int
    device: str
    work: Path
    pictures: Path | None
    """Where figures go. Only the first seed draws them."""
    labels: Path | None
    progress: Progress

    def pretrain(self, tasks: TaskSet, part: str = "model", **settings: Any) -> Model:
        folder = self.work / self.name / part
        return rulevec.pretrain(
            self.scale.recipe,
            tasks,
            out=folder,
            seed=self.seed,
            device=self.device,
            progress=self._progress_of(folder),
            **self.size.training | settings,
        )

    def finetune(self, tasks: TaskSet, **settings: Any) -> Model:
        """The ARC model, with these rules too."""
        folder = self.work / self.name / "finetuned"
        return rulevec.finetune(
            replace(self.arc_model, defaults={**self.arc_model.defaults, **self.scale.arc_fit}),
            tasks,
            out=folder,
            old=self.arc_tasks("arc1/train"),
            seed=self.seed,
            progress=self._progress_of(folder),
            embed_progress=self._progress_of(folder),
            **settings,
        ).model

    def fit(
        self,
        model: Model,
        tasks: Iterable[Task],
        method: Method,
        part: str,
        *,
        answer: bool,
        **settings: Any,
    ) -> Run:
        """Fit tasks on a model that this experiment pre-trained."""
        folder = self.work / self.name / f"{part}-{method}"
        return self._run(model, tasks, method, folder, answer, self.size.fit | settings)

    def embed(self, model: Model, tasks: TaskSet, part: str) -> Run:
        """With the model's own defaults."""
        return self._run(model, tasks, "embed", self.work / self.name / part, False, {})

    @cached_property
    def arc_model(self) -> Model:
        return rulevec.load_model(self.scale.model, device=self.device)

    def arc_tasks(self, source: str, *, sample: bool = False) -> TaskSet:
        """A set, or the sample of it on which methods that train the backbone run."""
        tasks = rulevec.load_tasks(source)[:: self.scale.generated_every.get(source, 1)]
        tasks = smallest(tasks, self.scale.smallest)
        every = self.scale.backbone_every.get(source, 1) if sample else 1
        # From 1, a sample of the evaluation set lies in the half on which nothing was tuned.
        return tasks[1 if every > 1 else 0 :: every]

    def arc_run(
        self,
        source: str,
        method: Method,
        tasks: TaskSet | None = None,
        name: str = "",
        **settings: Any,
    ) -> Run:
        """Solve a set with the ARC model. Experiments share these runs, by their `name`."""
        tasks = self.arc_tasks(source, sample=method != "embed") if tasks is None else tasks
        parts = [name] if name else [method, *(f"{k}{v}" for k, v in settings.items())]
        name = "-".join([*source.split("/"), *parts])
        options = self.scale.arc_fit | settings
        return self._run(self.arc_model, tasks, method, self.work / "arc" / name, True, options)

    def _run(
        self,
        model: Model,
        tasks: Iterable[Task],
        method: Method,
        folder: Path,
        answer: bool,
        settings: dict[str, Any],
    ) -> Run:
        return (rulevec.solve if answer else rulevec.embed)(
            model,
            tasks,
            method=method,
            preset=self.scale.preset,
            seed=self.seed,
            order="given",  # as in the paper
            out=folder,
            progress=self._progress_of(folder),
            **settings,
        )

    def _progress_of(self, folder: Path) -> Callable[..., None]:
        """For fitting and for training, whose metrics are not shown."""
        name = f"{self.name}, seed {self.seed}, {folder.name}"
        return lambda done, total, *_: self.progress(done, total, name)

    def draw(self, name: str, make: Callable[[], Figure]) -> None:
        if self.pictures:
            figures.save(make(), self.pictures / f"{self.name}-{name}.png")
