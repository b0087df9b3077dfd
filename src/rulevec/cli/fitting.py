"""What the commands that fit tasks share: their flags, their model, and a folder for the work."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, is_dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import rulevec
from rulevec.cli.flags import (
    Backbone,
    Device,
    Json,
    ModelSource,
    PresetFlag,
    SettingsFlags,
    Tasks,
    given,
    load_model,
)
from rulevec.cli.output import progress_bar, tell
from rulevec.errors import RulevecError, UnusableTasksError
from rulevec.tasks.task import TaskSet

if TYPE_CHECKING:
    from rulevec.model.model import Model


@dataclass(frozen=True, kw_only=True)
class Fitting:
    preset: PresetFlag = None
    model: ModelSource = None
    backbone: Backbone = None
    device: Device = "auto"
    settings: SettingsFlags = field(default_factory=SettingsFlags)

    def load_model(self, *stored: Any) -> "Model":
        """Without `--model`, take the model of the work in `--out`, `--among` or `stored`."""
        stored = (getattr(self, "out", None), *getattr(self, "among", ()), *stored)
        return load_model(self.model, self.backbone, self.device, *stored)

    def options(self, **own: Any) -> dict[str, Any]:
        return {"preset": self.preset, **own} | given(*filter(is_dataclass, vars(self).values()))


@dataclass(frozen=True, kw_only=True)
class OnTasks(Fitting):
    tasks: Tasks
    json: Json = False

    @contextmanager
    def working(
        self, label: str, printed: float = math.inf, **own: Any
    ) -> Iterator[tuple["Model", TaskSet, dict[str, Any]]]:
        """Yield the model, the tasks and the keywords for the library, and show a progress bar.

        Without `--out`, work on more than `printed` tasks is kept in the cache.
        """
        tasks = rulevec.load_tasks(self.tasks)  # first, to report a mistake before torch loads
        model, options, note = self.load_model(), self.options(**own), ""
        out = getattr(self, "out", None)
        if not out and len(tasks) > printed:
            cache = import_module("rulevec.runner.cache")  # only now, as it imports torch
            command, source = type(self).__name__.lower(), os.path.abspath(self.tasks)
            out = cache.spare_folder(command, source, model, tasks, options)
            note = f"keeping the work in {out}"
        with progress_bar(label, first=note) as progress:
            try:
                yield model, tasks, options | {"out": out, "progress": progress}
            except UnusableTasksError as error:
                raise RulevecError(f"{self.tasks}: {error}") from error

    def tell_failures(self, errors: Mapping[str, str | None]) -> None:
        failures = [f"task {id!r}: {error}" for id, error in errors.items() if error]
        if failures and len(failures) == len(errors):
            raise RulevecError(f"{self.tasks}: {failures[0]}")
        for failure in failures:
            tell(f"warning: {failure}")
