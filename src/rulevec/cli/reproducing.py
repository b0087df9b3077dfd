"""The `reproduce` command."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal

import tyro

import rulevec
from rulevec.cli.flags import Device, Json, optional
from rulevec.cli.output import progress_bar, show, show_json
from rulevec.experiments import table
from rulevec.experiments.scales import Name, ScaleName
from rulevec.pictures.screens import text_table
from rulevec.pictures.terminal import plain


@dataclass(frozen=True, kw_only=True)
class Reproduce:
    """Run an experiment of the paper, and set its figures beside the paper's."""

    name: Annotated[Literal[Name, "all"], tyro.conf.Positional, tyro.conf.arg(help="Which.")]
    out: Annotated[Path, tyro.conf.arg(metavar="DIR", help="For results, figures and the work.")]
    scale: Annotated[ScaleName, tyro.conf.arg(help="Seconds, a CPU's size or the paper's.")] = "cpu"
    seeds: Annotated[tuple[int, ...], optional("In place of the scale's.", "N…")] = ()
    model: Annotated[str | None, optional("The ARC model, in place of the scale's.", "M")] = None
    labels: Annotated[
        Path | None, optional("Concepts of ARC-AGI-1 tasks, for concepts.", "CSV")
    ] = None
    device: Device = "auto"
    json: Json = False

    def run(self) -> None:
        with progress_bar("reproducing", "steps or tasks") as progress:
            rows = rulevec.reproduce(
                self.name,
                self.out,
                scale=self.scale,
                seeds=self.seeds,
                model=self.model,
                labels=self.labels,
                device=self.device,
                progress=progress,
            )
        if self.json:
            show_json(rows)
        else:
            for experiment, some in groupby(map(table.cells, rows), key=lambda cells: cells[0]):
                lines = (cells[1:-1] for cells in some)
                show(text_table((experiment, *table.HEADINGS[2:-1]), lines), "")
            show(plain(f"The rows and figures of the {self.scale} scale are in {self.out}", "dim"))
