"""The flags that commands share. Those for settings are made from the fields of `Settings`."""

import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

import tyro

from rulevec.config.recipes import FIXED, Recipe
from rulevec.config.settings import Method, Preset, Settings
from rulevec.errors import RulevecError
from rulevec.tasks.labels import load_labels
from rulevec.tasks.task import Label

TASKS_HELP = (
    "A file, folder or zip, or a set that `rulevec data` lists, such as arc1/eval. "
    "Add :ID,ID to pick tasks."
)
Tasks = Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="TASKS", help=TASKS_HELP)]
Device = Annotated[str, tyro.conf.arg(metavar="D", help="auto, cpu, mps, cuda or cuda:N.")]
Json = Annotated[bool, tyro.conf.arg(help="Print JSON.", help_behavior_hint="")]


def optional(help: str, metavar: str | None = None) -> Any:
    """A flag whose default, None, is not worth showing."""
    return tyro.conf.arg(help=help, metavar=metavar, help_behavior_hint="")


Labels = Annotated[
    tuple[str, ...],
    optional("CSV files, folders with a folder for each label, or named sets.", "LABELS…"),
]
ModelSource = Annotated[
    str | None,
    optional("A folder, a VARC .pt, varc, or hf:OWNER/REPO[/FILE]. Default: the bundled one.", "M"),
]


PresetFlag = Annotated[
    Preset | None, optional("Default: quick; on CUDA the model's own, or standard.")
]
MethodFlag = Annotated[
    Method,
    tyro.conf.arg(
        help="Train the embedding, everything, both in turn, or the second only if unsure."
    ),
]
Workers = Annotated[int, optional("Start this many worker processes.", "N")]
Scheduler = Annotated[str | None, optional("Join this Dask cluster.", "ADDRESS")]
ExtraPairs = Annotated[bool, optional("Also use pairs under a task's other keys, such as arc-gen.")]


def merged_labels(sources: tuple[str, ...]) -> dict[str, Label]:
    labels: dict[str, Label] = {}
    for source in sources:
        for id, label in load_labels(source).items():
            if labels.setdefault(id, label) != label:
                raise RulevecError(f"{source} gives {id!r} another label than an earlier source")
    return labels


def _flags_for(options: Any, without: Collection[str] = ()) -> type:
    """A dataclass with the same fields, in which None leaves the preset's value."""
    types = get_type_hints(options)
    flags = [
        (f.name, Annotated[types[f.name] | None, optional(f.metadata["help"])], None)
        for f in fields(options)
        if f.name not in without
    ]
    about = {"__doc__": "Each replaces the value of the preset or the model."}
    return make_dataclass(f"{options.__name__}Flags", flags, namespace=about, frozen=True)


if TYPE_CHECKING:
    SettingsFlags = object
    RecipeFlags = object
    FinetuningFlags = object
else:
    SettingsFlags = _flags_for(Settings, {"method"})  # commands differ in its default
    RecipeFlags, FinetuningFlags = _flags_for(Recipe), _flags_for(Recipe, FIXED)


def given(flags: Any) -> dict[str, Any]:
    return {name: value for name, value in asdict(flags).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class Fitting:
    """The flags of every command that fits tasks."""

    tasks: Tasks
    preset: PresetFlag = None
    model: ModelSource = None
    device: Device = "auto"
    json: Json = False
    settings: SettingsFlags = field(default_factory=SettingsFlags)


@dataclass(frozen=True, kw_only=True)
class Running(Fitting):
    """The flags of every command that makes a run."""

    out: Annotated[Path | None, optional("Keep the run in this folder, or resume it.", "RUN")] = (
        None
    )
    workers: Workers = 0
    scheduler: Scheduler = None
    shard: Annotated[
        str | None, optional("Do one of N shares of the tasks, for merge to join.", "I/N")
    ] = None

    def options(self) -> dict[str, Any]:
        """The keywords of `solve`, `embed` and `similar` that the flags stand for."""
        own = ("preset", "out", "workers", "scheduler")
        found = {name: getattr(self, name) for name in own} | given(self.settings)
        if self.shard is None:
            return found
        if not (match := re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", self.shard)):
            raise RulevecError(f"shard must be I/N, such as 0/8, not {self.shard!r}")
        return found | {"shard": (int(match[1]), int(match[2]))}
