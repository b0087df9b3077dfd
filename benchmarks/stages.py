"""Does `two-step` solve more than `full` in the same time? See docs/experiments.md.

It fits nothing. It pools the paired outcomes of arc1-10m that accuracy.py has kept.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import tyro
from harness import PUBLISHED, Outcomes, Row, difference, file_for, stored

# With these tokens, the backbone stage alone takes about as long as both stages.
FULL, TWO_STEP = "method=full,backbone_tokens=27000", "preset=quick"

Pairs = list[tuple[Row, Row]]


def paired(folder: Path, *about: str) -> Pairs:
    full, two_step = (stored(file_for(folder, *about, choice)) for choice in (FULL, TWO_STEP))
    return [(full[id], two_step[id]) for id in full if id in two_step]


def line(name: str, pairs: Pairs) -> str:
    full, two_step = map(list, zip(*pairs, strict=True))
    scores = [f"{100 * fmean(row['pass@2'] for row in rows):.1f}" for rows in (full, two_step)]
    seconds = [f"{fmean(row['seconds'] for row in rows):.0f}" for rows in (full, two_step)]
    gaps = [b["pass@2"] - a["pass@2"] for a, b in pairs]
    cells = [f"{name}, {len(pairs)}", *scores, f"{gaps.count(1)}, {gaps.count(-1)}"]
    cells += [difference(gaps), " and ".join(seconds)]
    return f"| {' | '.join(cells)} |"


def table(folder: Path) -> Iterator[str]:
    sets = {
        "the even half": paired(folder / "0.3.0", "arc1/eval"),
        "Mini-ARC": paired(folder / "0.3.0", "mini-arc"),
        "ConceptARC": paired(folder, "conceptarc", "model=arc1-10m"),
    }
    sets["all"] = [pair for pairs in sets.values() for pair in pairs]
    yield from (line(name, pairs) for name, pairs in sets.items() if pairs)


def main(outcomes_in: Outcomes = PUBLISHED) -> None:
    print(*table(outcomes_in), sep="\n")


if __name__ == "__main__":
    tyro.cli(main)
