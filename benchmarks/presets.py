"""Print the scores of docs/results.md, each paired with arc1-10m's on the same tasks.

It fits nothing. The outcomes are those that accuracy.py has kept.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean

import tyro
from accuracy import gains
from harness import PUBLISHED, Outcomes, Row, file_for, stored

import rulevec
from rulevec.tools.judging.estimates import wilson

SETS = {"arc1/eval": "the odd half", "mini-arc": "Mini-ARC", "conceptarc": "ConceptARC"}
CHOICES = ("method=embed", "preset=quick", "preset=thorough")
SIZES = {"mini-arc": 149, "conceptarc": 160}


def of_arc1_10m(source: str, choice: str) -> dict[str, Row]:
    """Take the outcomes of release 0.3.0, or else later ones."""
    paths = [
        file_for(PUBLISHED / "0.3.0", source, choice),
        file_for(PUBLISHED, source, "model=arc1-10m", choice),
        file_for(PUBLISHED, "teaching", source, choice.removeprefix("method="), "arc1-10m"),
    ]
    return next(filter(None, map(stored, paths)), {})


def score(rows: list[Row], k: int) -> str:
    return str(wilson(fmean(row[f"pass@{k}"] for row in rows), len(rows))).replace("%", "")


def table(folder: Path) -> Iterator[str]:
    """A set that is not finished gets no row, so that nobody picks the moment to stop."""
    odd = rulevec.load_tasks("arc1/eval").ids[1::2]
    for source, choice in product(SETS, CHOICES):
        found = stored(file_for(folder, source, choice))
        rows = [row for id, row in found.items() if source in SIZES or id in odd]
        if len(rows) < SIZES.get(source, len(odd)):
            continue
        cells = [f"{SETS[source]}, {len(rows)}", f"`{choice}`", score(rows, 1), score(rows, 2)]
        cells.append(f"{fmean(row['seconds'] for row in rows):.1f}")
        before, compared = of_arc1_10m(source, choice), ["", ""]
        if all(row["id"] in before for row in rows):
            old = [before[row["id"]] for row in rows]
            compared = [score(old, 2).split()[0], dict(gains(rows, old))["pass@2"]]
        yield f"| {' | '.join([*cells, *compared])} |"


def main(outcomes_in: Outcomes = PUBLISHED) -> None:
    print(*table(outcomes_in), sep="\n")


if __name__ == "__main__":
    tyro.cli(main)
