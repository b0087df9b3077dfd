"""What an experiment works with: models and runs that are kept on disk."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import rulevec
from rulevec import Model, Run, Task, TaskSet
from rulevec.display import figures
from rulevec.experiments.scales import Name, Scale, ScaleName, Size
from rulevec.model.embeddings import Embeddings
from rulevec.tools.similar.public import library_of
from rulevec.ttt.settings import Method

Progress = Callable[[float, int, str], None]
"""Called with the work done and in all, in steps or tasks, and the name of the piece of work."""

COMPARED: tuple[Method, ...] = ("embed", "full")
TITLES = {"embed": "Embed-TTT", "full": "Full-TTT"}


def smallest(tasks: TaskSet, count: int | None) -> TaskSet:
    """The `count` tasks whose largest demonstration grid has the fewest cells, in their order."""

    def size(task: Task) -> int:
        return max(len(g.cells) for pair in task.train for g in pair.grids)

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
    generated: Path | None
    progress: Progress

    def pretrain(self, tasks: TaskSet, part: str = "model", **settings: Any) -> Model:
        folder = self.work / self.name / part
        options = self.size.training | settings | self._keeping(folder)
        return rulevec.pretrain(self.scale.recipe, tasks, device=self.device, **options)

    def finetune(self, tasks: TaskSet, **settings: Any) -> Model:
        """Fine-tunes the ARC model on these tasks."""
        model = replace(self.arc_model, defaults={**self.arc_model.defaults, **self.scale.arc_fit})
        settings |= self._keeping(self.work / self.name / "finetuned")
        settings |= {"old": self.arc_tasks("arc1/train"), "embed_progress": settings["progress"]}
        return rulevec.finetune(model, tasks, **settings).model

    def solve(
        self, model: Model, tasks: Iterable[Task], method: Method, part: str, **own: Any
    ) -> Run:
        """Solves tasks with a model that this experiment pre-trained."""
        options = self._fitting(method, self.work / self.name / f"{part}-{method}")
        return rulevec.solve(model, tasks, **options, **self.size.fit | own)

    def embed(
        self, model: Model, tasks: Iterable[Task], method: Method, part: str = "all"
    ) -> Embeddings:
        """Embeds tasks with the experiment's settings, or a fine-tuned model's own defaults."""
        options = self._fitting(method, self.work / self.name / f"{part}-{method}")
        own = {} if part == "finetuned" else self.size.fit
        return rulevec.embed(model, tasks, **options, **own).embeddings

    @cached_property
    def arc_model(self) -> Model:
        return rulevec.load_model(self.scale.model, device=self.device)

    def arc_tasks(self, source: str, *, sample: bool = False) -> TaskSet:
        """A set, or the sample of it on which methods that train the backbone run."""
        tasks = rulevec.load_tasks(source)[:: self.scale.generated_every.get(source, 1)]
        tasks = smallest(tasks, self.scale.smallest)
        every = self.scale.backbone_every.get(source, 1) if sample else 1
        # A sample starts at task 1, to lie in the evaluation half on which nothing was tuned.
        return tasks[1 if every > 1 else 0 :: every]

    def arc_run(
        self, source: str, method: Method, tasks: TaskSet | None = None, name: str = "", **own: Any
    ) -> Run:
        """Solve a set with the ARC model. Experiments share these runs, by their `name`."""
        tasks = self.arc_tasks(source, sample=method != "embed") if tasks is None else tasks
        parts = [name] if name else [method, *(f"{k}{v}" for k, v in own.items())]
        name = "-".join([*source.split("/"), *parts])
        options = self._fitting(method, self.work / "arc" / name) | self.scale.arc_fit | own
        return rulevec.solve(self.arc_model, tasks, **options)

    def fits(self, tasks: TaskSet, part: str, seed: int | None = None) -> Run | TaskSet:
        """What `similar` takes: the tasks if the library holds these very fits, or else a run."""
        model, seed = self.arc_model, self.seed if seed is None else seed
        own = {name: x for name, x in self.scale.arc_fit.items() if name.startswith("embed")}
        library = library_of(model) if self.scale.preset == "quick" and not own else None
        if library and library.settings["seed"] == seed and all(map(library.fit_of, tasks)):
            return tasks
        own |= self._keeping(self.work / self.name / f"{part}-{seed}") | {"seed": seed}
        return rulevec.embed(model, tasks, preset=self.scale.preset, **own)

    def _fitting(self, method: Method, folder: Path) -> dict[str, Any]:
        """Demonstrations keep their order, as in the paper."""
        return {"method": method, "preset": self.scale.preset, "order": "given"} | self._keeping(
            folder
        )

    def _keeping(self, folder: Path) -> dict[str, Any]:
        def progress(done: float, total: int, *_: object) -> None:
            self.progress(done, total, f"{self.name}, seed {self.seed}, {folder.name}")

        return {"out": folder, "seed": self.seed, "progress": progress}

    def draw(self, name: str, make: Callable[[], Figure]) -> None:
        if self.pictures:
            figures.save(make(), self.pictures / f"{self.name}-{name}.png")
