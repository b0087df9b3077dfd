"""The `audit` command."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

import rulevec
from rulevec.analysis import audits
from rulevec.cli.flags import Fitting, Scheduler, Workers, given, optional
from rulevec.cli.output import progress_bar, show, show_json, tell
from rulevec.errors import RulevecError
from rulevec.pictures import screens


@dataclass(frozen=True, kw_only=True)
class Audit(Fitting):
    """Check a set for copies, related public tasks, ambiguity and mistaken cells."""

    out: Annotated[Path | None, optional("Keep the work in this folder, or resume it.", "DIR")] = (
        None
    )
    csv: Annotated[Path | None, optional("Also write the table to this .csv file.", "FILE")] = None
    top: Annotated[int, tyro.conf.arg(metavar="K", help="Nearest public rules in the JSON.")] = 3
    workers: Workers = 0
    scheduler: Scheduler = None

    def run(self) -> None:
        if self.csv and (self.csv.suffix.lower() != ".csv" or os.path.isdir(self.csv)):
            raise RulevecError(f"csv must be a file whose name ends in .csv, not {self.csv}")
        tasks = rulevec.load_tasks(self.tasks)
        model = rulevec.load_model(self.model, device=self.device)
        own = ("top", "preset", "out", "workers", "scheduler")
        options = {name: getattr(self, name) for name in own} | given(self.settings)
        with progress_bar("auditing") as progress:
            found = rulevec.audit(model, tasks, progress=progress, **options)
        errors = [f"task {id!r}: {each.error}" for id, each in found.items() if each.error]
        if len(errors) == len(found):
            raise RulevecError(f"{self.tasks}: {errors[0]}")
        for error in errors:
            tell(f"warning: {error}")
        if self.json:
            show_json({id: each.to_json() for id, each in found.items()})
        else:
            show(screens.audit_screen(found))
        if self.csv:
            audits.write_table(found, self.csv.expanduser())
