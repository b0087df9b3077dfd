"""The flags that commands share. Those for settings are made from the fields of `Settings`."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_type_hints

import tyro

import rulevec
from rulevec.checkpoints import bundled
from rulevec.errors import RulevecError
from rulevec.pretraining.recipes import FIXED, Recipe
from rulevec.storage.files import read_json
from rulevec.tasks.labels import load_labels
from rulevec.tasks.task import Label
from rulevec.ttt.settings import Method, Preset, Settings


def flag(help: str, metavar: str | None = None, *, default: bool = False) -> Any:
    """Describe a flag. With `default`, its help also states its default value."""
    return tyro.conf.arg(help=help, metavar=metavar, help_behavior_hint=None if default else "")


T = TypeVar("T")
Positional = Annotated[T, tyro.conf.Positional]

# The manifest of each kind of folder, and its key for the hash of the backbone.
_MANIFESTS = dict.fromkeys(("run.json", "audit.json", "reranking.json"), "backbone")
_MANIFESTS["pretraining.json"] = "start"

_TASKS = "A file, folder, zip or named set, such as arc1/eval. Add :ID,ID to pick tasks."
_MODEL = (
    "A bundled model's name, a folder, a VARC .pt file, varc, or hf:OWNER/REPO[/FILE]. "
    "Default: the bundled model that made the given run, or else the default one."
)
_BACKBONE = "The class or function that makes your own backbone, such as looped.py:Looped."
_METHOD = (
    "embed trains the embedding alone, full trains it together with the backbone, and two-step "
    "trains one after the other. auto skips the backbone if the embedding's answers are sure, "
    "and ensemble trains more backbones while they are not."
)
_LABELS = (
    "CSV or JSON files, folders with a folder for each label, or named sets. "
    "FILE:COLUMN picks a table's column."
)

Tasks = Annotated[Positional[str], flag(_TASKS, "TASKS")]
Out = Annotated[Path | None, flag("Keep the work in this folder, or resume it.", "DIR")]
ModelSource = Annotated[str | None, flag(_MODEL, "M")]
Backbone = Annotated[str | None, flag(_BACKBONE, "MODULE:FUNCTION")]
Device = Annotated[str, flag("auto, cpu, mps, cuda or cuda:N.", "D", default=True)]
Json = Annotated[bool, flag("Print JSON.")]
LabelSources = Annotated[tuple[str, ...], flag(_LABELS, "LABELS…")]
MethodFlag = Annotated[Method, flag(_METHOD, default=True)]
OwnMethodFlag = Annotated[Method | None, flag(f"{_METHOD} Default: the preset's.")]
PresetFlag = Annotated[Preset | None, flag("How long to fit. Default: quick; standard on CUDA.")]
ExtraPairs = Annotated[bool, flag("Also use pairs under a task's other keys, such as arc-gen.")]


def merged_labels(sources: tuple[str, ...]) -> dict[str, Label]:
    labels: dict[str, Label] = {}
    for source in sources:
        for id, label in load_labels(source).items():
            if labels.setdefault(id, label) != label:
                raise RulevecError(f"{source} gives {id!r} another label than an earlier source")
    return labels


def own_backbone(name: str | None, seed: int = 0) -> Any:
    return None if name is None else rulevec.import_backbone(name, seed)


def load_model(source: str | None, backbone: str | None, device: str, *stored: Any) -> "Model":
    """Load the model that `--model` names, or else the one that the `stored` paths came from."""
    source = source or model_of(*stored)
    return rulevec.load_model(source, device=device, backbone=own_backbone(backbone))


def model_of(*stored: Any) -> str | None:
    """Name the bundled model of the first of these folders or exported files that has one."""
    for path in (Path(each).expanduser() for each in stored if each):
        with suppress(RulevecError):  # the command itself reports a damaged file
            if name := bundled.name_of(_backbone_of(path)):
                return name
    return None


def _backbone_of(path: Path) -> str:
    if path.suffix.lower() == ".npz":
        return rulevec.read_embeddings(path).backbone
    for name, key in _MANIFESTS.items():
        if os.path.isfile(path / name) and isinstance(manifest := read_json(path / name), dict):
            return str(manifest.get(key))
    return ""


def _flags_for(options: Any, without: Collection[str] = ()) -> type:
    """Make a dataclass with a flag for each field of `options`. None keeps the preset's value."""
    types = get_type_hints(options)
    flags = [
        (f.name, Annotated[types[f.name] | None, flag(f.metadata["help"])], None)
        for f in fields(options)
        if f.name not in without
    ]
    about = {"__doc__": "Each of these replaces the value that the preset or the model gives."}
    return make_dataclass(f"{options.__name__}Flags", flags, namespace=about, frozen=True)


if TYPE_CHECKING:
    from rulevec.model.model import Model

    SettingsFlags = object
    RecipeFlags = object
    FinetuningFlags = object
else:
    SettingsFlags = _flags_for(Settings, {"method"})  # commands differ in its default
    RecipeFlags, FinetuningFlags = _flags_for(Recipe), _flags_for(Recipe, FIXED)


@dataclass(frozen=True)
class Cluster:
    """For large sets of tasks."""

    workers: Annotated[int | None, flag("Start this many worker processes.", "N")] = None
    scheduler: Annotated[str | None, flag("Join this Dask cluster.", "ADDRESS")] = None


@dataclass(frozen=True)
class Shards(Cluster):
    """For large sets of tasks."""

    shard: Annotated[str | None, flag("Do share I of N; merge joins the runs.", "I/N")] = None


def given(*groups: Any) -> dict[str, Any]:
    """Turn groups of flags into keywords, leaving out those that were not given."""
    found = {name: x for group in groups for name, x in asdict(group).items() if x is not None}
    if "shard" not in found:
        return found
    if not (match := re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", found["shard"])):
        raise RulevecError(f"shard must be I/N, such as 0/8, not {found['shard']!r}")
    return found | {"shard": (int(match[1]), int(match[2]))}
