"""The commands that check tasks: `show`, `explain`, `audit` and `overlap`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Annotated

from rich.cells import cell_len

import rulevec
from rulevec.cli.fitting import OnTasks
from rulevec.cli.flags import Cluster, ExtraPairs, Json, Out, Positional, Tasks, flag
from rulevec.cli.output import show, show_json, show_words
from rulevec.display import PICTURED, printable


@dataclass(frozen=True, kw_only=True)
class Show:
    """Draw tasks in the terminal."""

    tasks: Tasks
    json: Json = False

    def run(self) -> None:
        tasks = rulevec.load_tasks(self.tasks)
        if self.json:
            show_json({task.id: task.to_json() for task in tasks})
        else:
            show(*(part for task in tasks for part in task.display()))


@dataclass(frozen=True, kw_only=True)
class Explain(OnTasks):
    """Say how familiar a task's rule is, and show the evidence."""

    def run(self) -> None:
        tool = import_module("rulevec.tools.audit.explain")  # only now, as it imports torch
        with self.working("explaining", 1) as (model, tasks, options):
            results = tool.explain_tasks(model, tasks, **options)
        self.tell_failures({id: result.error for id, result in results.items()})
        found = {id: result.explanation for id, result in results.items() if not result.error}
        if self.json:
            show_json(dict.fromkeys(results) | {id: each.to_json() for id, each in found.items()})
            return
        for explanation in found.values():
            show(*explanation.display())
            show_words(explanation.named)


@dataclass(frozen=True, kw_only=True)
class Audit(OnTasks):
    """Check a set for copies, related public tasks, ambiguity and mistakes."""

    out: Out = None
    csv: Annotated[Path | None, flag("Also write the table to this .csv file.", "FILE")] = None
    top: Annotated[int, flag("Number of nearest public rules in the JSON.", "K", default=True)] = 3
    answers: Annotated[bool, flag("Check the test answers too. No fit learns from them.")] = False
    cluster: Cluster = field(default_factory=Cluster)

    def run(self) -> None:
        tool = import_module("rulevec.tools.audit.tables")
        if self.csv:
            tool.check_table(self.csv.expanduser())
        with self.working("auditing", PICTURED, top=self.top) as (model, tasks, options):
            found = rulevec.audit(model, tasks, answers=self.answers, **options)
        self.tell_failures({id: each.error for id, each in found.items()})
        if self.json:
            show_json({id: each.to_json() for id, each in found.items()})
        else:
            show(*tool.audit_display(found))
        if self.csv:
            tool.write_table(found, self.csv.expanduser())


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """Find tasks that two sets share, also turned or recoloured."""

    a: Annotated[Positional[str], flag("A set of tasks.", "A")]
    b: Annotated[Positional[str], flag("Another set, or A again to find its repeats.", "B")]
    extra_pairs: ExtraPairs = False
    json: Json = False

    def run(self) -> None:
        a, b = (rulevec.load_tasks(name, extra_pairs=self.extra_pairs) for name in (self.a, self.b))
        found = rulevec.overlap(a, b)
        if self.json:
            show_json(list(map(asdict, found)))
            return
        if found:
            rows = ((r.a, r.b, r.kind, str(r.pairs), "; ".join(r.differences)) for r in found)
            _show_columns([("a", "b", "kind", "shared pairs", "differences"), *rows])
        kinds = ", ".join(f"{n} {kind}" for kind, n in Counter(r.kind for r in found).items())
        count = len({row.a for row in found})
        show(f"Tasks of A with a match in B: {count} of {len(a)}" + (kinds and f" ({kinds})"))


def _show_columns(rows: Sequence[Sequence[str]]) -> None:
    """Print plain columns. A rich table would take half a minute for tens of thousands of rows."""
    cells = {text: printable(text) for text in set[str]().union(*rows)}
    lengths = {text: cell_len(cell) for text, cell in cells.items()}
    widths = [max(map(lengths.__getitem__, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        padded = (
            cells[text] + " " * (n - lengths[text]) for text, n in zip(row, widths, strict=True)
        )
        print("  ".join(padded).rstrip())
