"""An audit as a table: in the terminal, and as CSV."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from rulevec.display import Part, Table, Text
from rulevec.errors import RulevecError
from rulevec.storage.files import check_replaceable, head
from rulevec.storage.tables import write_csv
from rulevec.tools.audit.audit import Audit, repeat
from rulevec.tools.audit.checks import REMEDIES, STATUSES, UNCHECKED, findings_display, overall
from rulevec.tools.audit.explanation import MEANINGS, VERDICTS
from rulevec.tools.similar.library import closeness

HEADINGS = (
    *("id", "public_copies", "copies_within", "nearest", "set", "similarity", "relation"),
    *("verdict", "ambiguous", "suspect_cells", "error", "margin"),
    *(f"check_{name.replace(' ', '_')}" for name in REMEDIES),
    *("findings", "remedies", "looks_alike", "familiarity"),
)


def most_urgent_first(audits: Mapping[str, Audit]) -> list[str]:
    return sorted(audits, key=lambda id: list(STATUSES).index(overall(audits[id].checks)))


def audit_display(audits: Mapping[str, Audit]) -> Iterator[Part]:
    """Show a table of the rules, a table of the checks, and then each finding."""
    ordered = {id: audits[id] for id in most_urgent_first(audits)}
    verdicts = {id: each.explanation.verdict for id, each in ordered.items() if each.explanation}
    rules: list[tuple[str | Text, ...]] = []
    for id, each in ordered.items():
        n = max(each.nearest, key=closeness, default=None)
        near = f"{n.set}:{n.id}  {n.similarity:.2f} {n.relation}" if n else ""
        value = each.explanation and each.explanation.familiarity
        verdict = VERDICTS[verdicts[id]] if id in verdicts else "failed"
        rules.append((id, verdict, "" if value is None else f"{value:.2f}", near))
    yield Table(("task", "verdict", "familiarity", "nearest public rule"), rules)
    names = next(iter(ordered.values())).checks
    rows = [
        [Text(id), *(STATUSES[check.status] for check in each.checks.values())]
        for id, each in ordered.items()
    ]
    yield Table(("task", *(name.split()[-1] for name in names)), rows)
    meanings = MEANINGS.items()
    yield from (Text(f"{name}: {x}", "dim") for name, x in meanings if name in verdicts.values())
    if any(STATUSES["unchecked"] in row for row in rows):
        yield Text(UNCHECKED, "dim")
    yield ""
    for id, each in ordered.items():
        yield from findings_display(each.checks, f"{id}: ")
    counts = Counter(overall(each.checks) for each in audits.values())
    yield (
        f"Tasks that need a look: {counts['found']} of {len(audits)}. "
        f"Partly unchecked: {counts['unchecked']}. All passed: {counts['passed']}."
    )


def check_table(path: Path) -> None:
    """Refuse a path that the table must not replace, before the audit's work begins."""
    if path.suffix.lower() != ".csv" or os.path.isdir(path):
        raise RulevecError(f"csv must be a file whose name ends in .csv, not {path}")
    begins = ",".join(HEADINGS[: HEADINGS.index("error") + 1]).encode()
    # Earlier versions wrote fewer columns. Any others would be a user's own.
    ours = {begins, *(",".join(each).encode() for each in (HEADINGS, HEADINGS[:-1]))}
    check_replaceable(path, "an audit's table", lambda p: head(p).splitlines()[0] in ours)


def write_table(audits: Mapping[str, Audit], path: Path) -> None:
    def row(id: str, audit: Audit) -> Iterator[object]:
        yield from (id, ", ".join(audit.public_copies), ", ".join(map(repeat, audit.copies_within)))
        found, checks = audit.explanation, audit.checks
        near = max(audit.nearest, key=closeness, default=None)
        if found and near:
            yield from (near.id, near.set, round(near.similarity, 3), near.relation)
            yield from (found.verdict, found.ambiguous, "; ".join(map(str, found.suspects)))
        else:
            yield from [""] * 7
        yield audit.error or ""
        yield "" if not found or found.margin is None else round(found.margin, 1)
        yield from (checks[name].status if name in checks else "unchecked" for name in REMEDIES)
        yield "; ".join(detail for each in checks.values() for detail in each.details)
        yield " ".join(each.remedy for each in checks.values() if each.remedy)
        yield "" if not near or near.looks_alike is None else round(near.looks_alike, 3)
        yield "" if not found or found.familiarity is None else found.familiarity

    write_csv(path, HEADINGS, (list(row(id, audit)) for id, audit in audits.items()))
