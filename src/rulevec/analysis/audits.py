"""What an audit says of each task, as an object, as JSON and as a row of a table."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rulevec.analysis.verdicts import Explanation
from rulevec.errors import RulevecError
from rulevec.results.embeddings import Neighbour
from rulevec.results.exports import write_csv
from rulevec.storage.outputs import check_replaceable, head
from rulevec.tasks.overlap import Overlap

HEADINGS = (
    "id",
    "public_copies",
    "copies_within",
    "nearest",
    "set",
    "similarity",
    "relation",
    "verdict",
    "ambiguous",
    "suspect_cells",
    "error",
)


class Copies(NamedTuple):
    """Those of one task. They are found with its test answers, which an audit does not keep."""

    public: tuple[str, ...]
    within: tuple[Overlap, ...]


@dataclass(frozen=True, kw_only=True)
class Audit:
    """Of one task. One that failed has an `error`, and of the rest only its copies."""

    public_copies: tuple[str, ...]
    """Each as `SET:ID`."""
    copies_within: tuple[Overlap, ...]
    """With the other audited tasks. This one is `a`."""
    nearest: tuple[Neighbour, ...]
    explanation: Explanation | None
    error: str | None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"explanation": self.explanation and self.explanation.to_json()}

    def within(self) -> str:
        return ", ".join(
            "a test repeats a demonstration" if each.kind == "leak" else f"{each.b} ({each.kind})"
            for each in self.copies_within
        )


def check_table(path: Path) -> None:
    """Whether the table may be written there, which is better known before the audit."""
    if path.suffix.lower() != ".csv" or os.path.isdir(path):
        raise RulevecError(f"csv must be a file whose name ends in .csv, not {path}")
    headings = ",".join(HEADINGS).encode()
    check_replaceable(path, "an audit's table", lambda p: head(p).splitlines()[0] == headings)


def write_table(audits: Mapping[str, Audit], path: Path) -> None:
    def row(id: str, audit: Audit) -> list[object]:
        found: list[object] = [""] * 7
        if (e := audit.explanation) and audit.nearest:
            n, suspects = audit.nearest[0], "; ".join(map(str, e.suspects))
            found = [n.id, n.set, round(n.similarity, 3), n.relation]
            found += [e.verdict, e.ambiguous, suspects]
        return [id, ", ".join(audit.public_copies), audit.within(), *found, audit.error or ""]

    write_csv(path, HEADINGS, (row(id, audit) for id, audit in audits.items()))
