"""The commands around the library of known rules: `similar` and `library`."""

import os
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import tyro

import rulevec
from rulevec.cli.fitting import described, show_neighbours, working
from rulevec.cli.flags import (
    TASKS_HELP,
    Device,
    MethodFlag,
    ModelSource,
    PresetFlag,
    Running,
    Scheduler,
    SettingsFlags,
    Workers,
    given,
    optional,
)
from rulevec.cli.keeping import PICTURED
from rulevec.cli.output import progress_bar, show, show_json
from rulevec.errors import RulevecError
from rulevec.pictures import screens
from rulevec.pictures.terminal import plain
from rulevec.results.embeddings import By
from rulevec.results.folder import MANIFEST
from rulevec.tasks import larc
from rulevec.tasks.sets import PUBLIC, tasks_at_hand
from rulevec.tasks.task import TaskSet


@dataclass(frozen=True, kw_only=True)
class Similar(Running):
    """Find the known rules nearest to each task's."""

    tasks: Annotated[str, tyro.conf.Positional, optional(TASKS_HELP, "TASKS")] = ""
    method: MethodFlag = "embed"
    top: Annotated[int | None, optional("How many to show. Default: 5, or 20 pairs.", "K")] = None
    among: Annotated[
        tuple[str, ...],
        optional(
            "Search these, not the model's training tasks: all, public sets such as arc2/train, "
            "runs, or exported .npz files.",
            "WHERE…",
        ),
    ] = ()
    by: Annotated[By, tyro.conf.arg(help="What tasks are compared by.")] = "embedding"
    pairs: Annotated[
        bool, optional("List the closest pairs within the tasks, or with those of --among.")
    ] = False

    def run(self) -> None:
        if not self.tasks:  # in `--among RUN TASKS`, the flag has taken both
            if len(self.among) < 2:
                raise RulevecError("give the tasks to search for, as in: rulevec similar TASKS")
            return replace(self, tasks=self.among[-1], among=self.among[:-1]).run()
        own: dict[str, Any] = {"among": self.among or None, "by": self.by}
        return (self._pairs if self.pairs else self._neighbours)(
            own | ({} if self.top is None else {"top": self.top})
        )

    def _neighbours(self, own: dict[str, Any]) -> None:
        with working(self, "embedding", self.method) as (model, tasks, options):
            found = rulevec.similar(model, tasks, **own, **options)
        if self.json:
            words = larc.descriptions()
            show_json({id: described(nearest, words) for id, nearest in found.items()})
        elif len(tasks) > PICTURED:
            show(screens.neighbours_table(found))
        else:
            known = cache(_tasks_of)
            for id, nearest in found.items():
                show(screens.task_screen(tasks[id]))
                show_neighbours(f"Nearest to {id}", nearest, known)
        if found and not any(found.values()):
            raise RulevecError("no task was embedded, or there was none to search")

    def _pairs(self, own: dict[str, Any]) -> None:
        with working(self, "embedding", self.method) as (model, tasks, options):
            pairs = rulevec.similar_pairs(model, tasks, **own, **options)
        if self.json:
            show_json(list(map(asdict, pairs)))
        else:
            rows = [(p.a, p.b, f"{p.similarity:.2f}", p.relation or "", p.set or "") for p in pairs]
            headings = ("task", "other", "similarity", "relation", "set" * bool(self.among))
            show(screens.text_table(headings, rows))


def _tasks_of(source: str | None) -> TaskSet:
    if source and os.path.isfile(Path(source, MANIFEST).expanduser()):
        return TaskSet(result.task for result in rulevec.load_run(source).results.values())
    return tasks_at_hand(source)


@dataclass(frozen=True, kw_only=True)
class Library:
    """Embed the public tasks with a model, for similar and audit. The same command resumes."""

    model: ModelSource = None
    sets: Annotated[tuple[str, ...], tyro.conf.arg(metavar="SET…", help="Which.")] = PUBLIC
    preset: PresetFlag = None
    device: Device = "auto"
    workers: Workers = 0
    scheduler: Scheduler = None
    settings: SettingsFlags = field(default_factory=SettingsFlags)

    def run(self) -> None:
        model = rulevec.load_model(self.model, device=self.device)
        options = {name: getattr(self, name) for name in ("sets", "preset", "workers", "scheduler")}
        with progress_bar("embedding") as progress:
            path = rulevec.build_library(
                model, progress=progress, **options, **given(self.settings)
            )
        show(plain(f"The library of {model.name} is {path}, {path.stat().st_size / 1e6:.1f} MB."))
