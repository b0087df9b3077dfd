"""The flags that commands share. Those for settings are made from the fields of `Settings`."""

from dataclasses import asdict, dataclass, field, fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tyro

from rulevec.settings import Preset, Settings

Tasks = Annotated[
    str,
    tyro.conf.Positional,
    tyro.conf.arg(
        metavar="TASKS",
        help="A file, folder or zip, or arc1/train, arc1/eval, arc2/train or arc2/eval. "
        "Add :ID,ID to pick tasks.",
    ),
]
Json = Annotated[bool, tyro.conf.arg(help="Print JSON.", help_behavior_hint="")]


def optional(help: str, metavar: str | None = None) -> Any:
    """A flag whose default, None, is not worth showing."""
    return tyro.conf.arg(help=help, metavar=metavar, help_behavior_hint="")


if TYPE_CHECKING:

    @dataclass(frozen=True)
    class Overrides: ...

else:
    Overrides = make_dataclass(
        "Overrides",
        [
            (f.name, Annotated[f.type | None, optional(f.metadata["help"])], None)
            for f in fields(Settings)
            if f.name != "method"
        ],
        namespace={"__doc__": "Each replaces the preset's value."},
        frozen=True,
    )


@dataclass(frozen=True, kw_only=True)
class Fitting:
    """The flags of every command that fits tasks."""

    tasks: Tasks
    preset: Annotated[Preset | None, optional("Default: quick on a CPU, standard on a GPU.")] = None
    model: Annotated[
        str | None,
        optional(
            "A model folder, a VARC .pt or hf:OWNER/REPO/FILE. Default: the bundled one.", "M"
        ),
    ] = None
    device: Annotated[str, tyro.conf.arg(metavar="D", help="auto, cpu, mps, cuda or cuda:N.")] = (
        "auto"
    )
    out: Annotated[Path | None, optional("Keep the run in this folder, or resume it.", "RUN")] = (
        None
    )
    json: Json = False
    settings: Overrides = field(default_factory=Overrides)

    def options(self) -> dict[str, Any]:
        """The keywords of `solve`, `embed` and `similar` that the flags stand for."""
        given = {name: value for name, value in asdict(self.settings).items() if value is not None}
        return {"preset": self.preset, "out": self.out, **given}
