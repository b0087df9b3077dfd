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
    """Write one HTML page: scores, a table of the tasks, and a map of their rules."""

    runs: Annotated[
        tuple[Path, ...],
        tyro.conf.Positional,
        optional("Runs, audits or submissions. With none, the page shows known rules.", "RUN…"),
    ] = ()
    out: Annotated[Path, tyro.conf.arg(metavar="FILE", help="The page.")] = Path("report.html")
    tasks: Annotated[
        str | None, optional("The tasks or answers that a submission or run lacks.", "TASKS")
    ] = None
    among: Annotated[
        tuple[str, ...],
        optional("Map all, or these public sets. Default: the training rules.", "SET…"),
    ] = ()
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
            tasks=None if self.tasks is None else rulevec.load_tasks(self.tasks),
            among=self.among,
            training=None if self.training is None else rulevec.load_tasks(self.training),
            model=None if self.model is None else rulevec.load_model(self.model, device="cpu"),
        )
        show(plain(f"Wrote {self.out}; open it in a browser."))
