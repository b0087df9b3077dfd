"""The checks of an audit. Each ends as passed, found or unchecked, and a finding has a remedy."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from rulevec.display import Part, Text

Status = Literal["passed", "found", "unchecked"]

REMEDIES = {
    "public copy": "Replace the task, or leave it out of an evaluation.",
    "repeat": "Keep only one of them.",
    "ambiguous": "Add a demonstration on which these rules differ. `rulevec explain` draws them.",
    "suspect cells": "Mend the cell or the input behind it. If it is right, add a pair like it.",
    "swapped": "Exchange its input and its output.",
    "suspect answers": "Mend the answer. If it is right, show its case in a demonstration.",
}
STATUSES: dict[Status, Text] = {  # the worst first
    "found": Text("found", "red"),
    "unchecked": Text("unchecked", "yellow"),
    "passed": Text("passed", "green"),
}
UNCHECKED = "unchecked: no fit is good enough to tell, or there is nothing to check"


@dataclass(frozen=True, kw_only=True)
class Check:
    status: Status
    details: tuple[str, ...] = ()
    remedy: str | None = None


def check(name: str, details: Iterable[object], *, was_made: bool = True) -> Check:
    if found := tuple(map(str, details)):
        return Check(status="found", details=found, remedy=REMEDIES[name])
    return Check(status="passed" if was_made else "unchecked")


def overall(checks: Mapping[str, Check]) -> Status:
    return min((each.status for each in checks.values()), key=list(STATUSES).index)


def findings_display(checks: Mapping[str, Check], prefix: str = "") -> Iterator[Part]:
    for each in checks.values():
        yield from (prefix + detail for detail in each.details)
        if each.remedy:
            yield Text(f"  {each.remedy}", "dim")
