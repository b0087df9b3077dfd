"""The `report` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

import rulevec
from rulevec.cli.flags import Labels, ModelSource, merged_labels, optional
from rulevec.cli.output import show
from rulevec.pictures.terminal import plain


@dataclass(frozen=True, kw_only=True)
class Report:
    """Write one HTML page: scores, a map of the rules, and every task with its attempts."""

    runs: Annotated[
        tuple[Path, ...],
        tyro.conf.Positional,
        optional("Run folders. With none, the page shows the model's own rules.", "RUN…"),
    ] = ()
    out: Annotated[Path, tyro.conf.arg(metavar="FILE", help="The page.")] = Path("report.html")
    model: ModelSource = None
    training: Annotated[
        str | None, optional("What your own model was trained on, to draw it.", "TASKS")
    ] = None
    labels: Labels = ()

    def run(self) -> None:
        rulevec.report(
            *self.runs,
            out=self.out,
            labels=merged_labels(self.labels),
            training=None if self.training is None else rulevec.load_tasks(self.training),
            model=None if self.model is None else rulevec.load_model(self.model, device="cpu"),
        )
        show(plain(f"Wrote {self.out}; open it in a browser."))
