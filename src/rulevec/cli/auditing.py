"""The `audit` command."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated

import tyro

import rulevec
from rulevec.analysis import audits
from rulevec.cli.flags import Fitting, Scheduler, Workers, given, optional
from rulevec.cli.keeping import PICTURED, progress_in, spare_folder
from rulevec.cli.output import show, show_json, tell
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
        if self.csv:
            audits.check_table(self.csv.expanduser())
        tasks = rulevec.load_tasks(self.tasks)
        model = rulevec.load_model(self.model, device=self.device)
        own = ("top", "preset", "out", "workers", "scheduler")
        options = {name: getattr(self, name) for name in own} | given(self.settings)
        spare = None
        if not self.out and len(tasks) > PICTURED:
            library = import_module("rulevec.api.libraries").library_of(model)  # it needs torch
            fitted_as = options | {"library": library and library.settings}
            options["out"] = spare = spare_folder("audit", model, tasks, fitted_as)
        with progress_in("auditing", spare) as progress:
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
