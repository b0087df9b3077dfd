"""What the commands that fit tasks share: their flags, and keeping work that no one else keeps."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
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
from rulevec.options import ONLY_ROUNDING
from rulevec.storage.cache import cache_folder
from rulevec.tasks.task import TaskSet

if TYPE_CHECKING:
    from rulevec.model.model import Model

_CHANGE_NO_RESULT = {"workers", "scheduler", "top", *ONLY_ROUNDING}


@dataclass(frozen=True, kw_only=True)
class Fitting:
    preset: PresetFlag = None
    model: ModelSource = None
    backbone: Backbone = None
    device: Device = "auto"
    settings: SettingsFlags = field(default_factory=SettingsFlags)

    def load_model(self) -> "Model":
        return load_model(self.model, self.backbone, self.device)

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
        """The model, the tasks and the keywords. Work on more than `printed` tasks is kept."""
        tasks = rulevec.load_tasks(self.tasks)  # first, so that a slip does not wait for torch
        model, options, note = self.load_model(), self.options(**own), ""
        out = getattr(self, "out", None)
        if not out and len(tasks) > printed:
            out = _spare_folder(
                type(self).__name__.lower(), model, tasks, options | self.like(model)
            )
            note = f"keeping the work in {out}; the same command resumes it"
        with progress_bar(label, first=note) as progress:
            try:
                yield model, tasks, options | {"out": out, "progress": progress}
            except UnusableTasksError as error:
                raise RulevecError(f"{self.tasks}: {error}") from error

    def like(self, model: "Model") -> dict[str, Any]:
        """What else its results depend on."""
        return {}

    def tell_failures(self, errors: Mapping[str, str | None]) -> None:
        failures = [f"task {id!r}: {error}" for id, error in errors.items() if error]
        if failures and len(failures) == len(errors):
            raise RulevecError(f"{self.tasks}: {failures[0]}")
        for failure in failures:
            tell(f"warning: {failure}")


def _spare_folder(command: str, model: "Model", tasks: TaskSet, options: Mapping[str, Any]) -> Path:
    """The same for the same work, so that the same command resumes it."""
    chosen = sorted(item for item in options.items() if item[0] not in _CHANGE_NO_RESULT)
    about = (rulevec.__version__, model.embeddings.backbone, model.device.type, model.defaults)
    digest = hashlib.sha256(ascii((about, chosen)).encode() + model.embeddings.vectors.tobytes())
    for task in tasks:
        grids = [grid for pair in task.train + task.test for grid in pair.grids]
        content = (task.id, len(task.train), [(grid.shape, grid.cells) for grid in grids])
        digest.update(ascii(content).encode())
    return cache_folder() / "runs" / f"{command}-{digest.hexdigest()[:12]}"
