"""Rank the same views in two ways: by `rulevec.tally`, and as release 0.3.0 did.

That release voted on each cell, and could give the second attempt to another known rule. Its code
drew these views and ranked them, so each outcome has its two attempts beside the views. Today's
code draws the same views, but this script only reads the published outcomes.

The outcomes of 0.3.0's own runs have a single stage, `all`, with the votes of its best six answers.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import accuracy
import tallies
import tyro
from harness import PUBLISHED, Outcomes, Row, file_for, stored

import rulevec
from rulevec.ttt.settings import thorough

TUNING, CONFIRMING = ("arc1/eval", "mini-arc"), ("conceptarc", "arc2/clean")
QUICK = ["embedding", "backbone"]
STAGES = {"embed": QUICK[:1], "quick": QUICK, "thorough": [*QUICK, "further", "second", "plain"]}


def paired(new: Sequence[bool], old: Sequence[bool]) -> str:
    gained = sum(a and not b for a, b in zip(new, old, strict=True))
    return f"{sum(old)} → {sum(new)} (+{gained} -{gained + sum(old) - sum(new)})"


def comparison(rows: Sequence[Row], stages: Sequence[str]) -> Iterator[str]:
    """Yield the number of tasks, both scores by task, and pass@2 by test input."""
    new = [tallies.ranked(row, stages, None) for row in rows]
    old = [row["attempts of 0.3.0"][stages[-1]] for row in rows]
    yield str(len(rows))
    for k in (1, 2):
        solved = [all(0 in attempts[:k] for attempts in task) for task in old]
        yield paired([tallies.is_solved(task, k) for task in new], solved)
    by_input = [tallies.is_solved([ranking], 2) for task in new for ranking in task]
    yield paired(by_input, [0 in attempts for task in old for attempts in task])


def stages_run(row: Row, weights: tallies.Weights) -> list[str]:
    """The outcomes hold every stage. List those that `thorough` runs before it is sure."""
    stages = []
    for stage in STAGES["thorough"]:
        stages.append(stage)
        firsts = [r[0].confidence or 0 if r else 0 for r in tallies.ranked(row, stages, weights)]
        if min(firsts) >= thorough().sure:
            break
    return stages


def main(outcomes_in: Outcomes = PUBLISHED) -> None:
    weights = rulevec.load_model("arc1-10m").calibration["confidence"]
    sets = {name: stored(file_for(outcomes_in, "rankings", name)) for name in TUNING + CONFIRMING}

    def having(stage: str, *names: str) -> list[Row]:
        return [row for name in names for row in sets[name].values() if stage in row["stages"]]

    def of_release(name: str, preset: str) -> dict[str, Row]:
        return stored(file_for(outcomes_in / "0.3.0", name, f"preset={preset}"))

    for name, preset in product(CONFIRMING, ("quick", "thorough")):
        cells = comparison(having(STAGES[preset][-1], name), STAGES[preset])
        print(f"| `{name}` | `{preset}` |", " | ".join(cells), "|")

    for name, preset in product(TUNING, ("quick", "thorough")):
        rows = [row for row in of_release(name, preset).values() if "tests" in row]
        new = [tallies.ranked(row, ["all"], None) for row in rows]
        gains = (
            paired([tallies.is_solved(task, k) for task in new], [r[f"pass@{k}"] for r in rows])
            for k in (1, 2)
        )
        print(f"| `{name}` | `{preset}` | {len(rows)} |", " | ".join(gains), "| |")

    print("thorough as a whole, against the other fits of 0.3.0's thorough:")
    for name in TUNING:
        before = of_release(name, "thorough")
        rows = [row for row in having("plain", name) if row["id"] in before]
        new = [tallies.ranked(row, stages_run(row, weights), weights) for row in rows]
        for k in (1, 2):
            old = [before[row["id"]][f"pass@{k}"] for row in rows]
            gain = paired([tallies.is_solved(task, k) for task in new], old)
            print(f"  {name}, {len(rows)} tasks, pass@{k}: {gain}")

    for preset, stages in STAGES.items():
        tasks = [tallies.ranked(row, stages, weights) for row in having(stages[-1], *CONFIRMING)]
        print(f"confidences of {preset}, on {len(tasks)} tasks that they were not fitted to:")
        print(*(f"  {line}" for line in accuracy.calibration(tasks)), sep="\n")


if __name__ == "__main__":
    tyro.cli(main)
