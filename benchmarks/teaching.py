"""What teaching changed: two bundled models on the same tasks, as in docs/results.md."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
import tyro
from accuracy import gains, row_of
from harness import RUNS, TOGETHER, Outcomes, Row, file_for, outcomes, percent, stored

import rulevec
from rulevec import Model, TaskSet
from rulevec.engine.packed import passes_of
from rulevec.model.canvas import longest_side, place
from rulevec.pretraining.data import fitting_pairs
from rulevec.pretraining.trainer import exactly_right
from rulevec.seeds import stream

MODELS = ("arc1-10m", "taught-10m")
TEST_PAIRS = 20  # the first of each rule in ARC-GEN, on which no model is trained


def held_out_rules(parts: int) -> TaskSet:
    return rulevec.Family().tasks(100, parts=parts, held_out=True)


SETS: dict[str, Callable[[], TaskSet]] = {
    "family-one-part": partial(held_out_rules, 1),
    "family-two-parts": partial(held_out_rules, 2),
    "mini-arc": lambda: rulevec.load_tasks("mini-arc"),
    "conceptarc": lambda: rulevec.load_tasks("conceptarc"),
    "arc1-eval-even": lambda: rulevec.load_tasks("arc1/eval")[::2],
    "arc1-train": lambda: rulevec.load_tasks("arc1/train"),
}
ROWS = [("elementary", "embed"), *((name, "embed") for name in SETS), ("arc-gen", "rows")]
ROWS += [(name, "two-step") for name in ("arc1-eval-even", "mini-arc", "conceptarc")]


def solved(model: Model, method: str, tasks: TaskSet) -> list[Row]:
    """The tallies are kept only where they serve to calibrate the confidences."""
    run = rulevec.solve(model, tasks, method=method, preset="quick")  # type: ignore[arg-type]
    rows = [row_of(run, run.results[id], model) for id in tasks.ids]
    unused = ("tests", "stages", "finds its library entry") if method == "embed" else ()
    return [{name: x for name, x in row.items() if name not in unused} for row in rows]


def by_own_rows(model: Model, tasks: TaskSet) -> list[Row]:
    """The share of each rule's test pairs that one view gets right, with the rule's own row."""
    passes, rows = passes_of(model.backbone, model.canvas, 8192), []
    for task in tasks:
        rng, table = stream(0, task.id), model.as_chain(model.embeddings[task.id], "row")
        pairs = fitting_pairs(task.train[:TEST_PAIRS], longest_side(model.canvas))
        samples = [place(x, y, 0, rng, model.canvas, 2) for x, y in pairs]
        with torch.no_grad():
            rows.append({"right": round(exactly_right(passes, table, samples) or 0)})
    return rows


def compared(old: dict[str, Row], new: dict[str, Row]) -> Iterator[str]:
    """On the tasks that both models have an outcome for."""
    ids = sorted(old.keys() & new.keys())
    for key in ("pass@2", "finds itself", "right"):
        if pairs := [(old[id][key], new[id][key]) for id in ids if key in old[id].keys() & new[id]]:
            gained, lost = sum(b > a for a, b in pairs), sum(b < a for a, b in pairs)
            sides = zip(*pairs, strict=True)
            shares = [f"{sum(x) / len(x):.1f}" if key == "right" else percent(x) for x in sides]
            yield f"{key}: {shares[0]} to {shares[1]}, gained {gained}, lost {lost}"
    for key, gain in gains([new[id] for id in ids], [old[id] for id in ids]):
        yield f"gain in {key}: {gain}"


def main(
    rows: tuple[str, ...] = (),
    elementary: str | None = None,
    arc_gen: str | None = None,
    outcomes_in: Outcomes = RUNS,
) -> None:
    """Print the table from the stored outcomes, after measuring what the named rows lack.

    Args:
        rows: The sets to measure, such as mini-arc or family-one-part.
        elementary: A file of tasks with simple rules, which is then measured too.
        arc_gen: ARC-GEN's pairs of the training tasks, which are then measured too.
    """
    wanted = {name: SETS[name]() for name in rows}
    if elementary:
        wanted["elementary"] = rulevec.load_tasks(elementary)
    if arc_gen:
        known = rulevec.load_tasks("arc1/train")
        wanted["arc-gen"] = TaskSet(t for t in rulevec.load_tasks(arc_gen) if t.id in known)
    for name, method in ROWS:
        paths: list[Path] = [file_for(outcomes_in, "teaching", name, method, m) for m in MODELS]
        if name in wanted:
            for path, model in zip(paths, map(rulevec.load_model, MODELS), strict=True):
                by_fit = partial(solved, model, method)
                measure = partial(by_own_rows, model) if method == "rows" else by_fit
                outcomes(path, wanted[name], measure, TOGETHER)
        if lines := list(compared(*map(stored, paths))):
            print(f"{name}, {method}", *lines, sep="\n  ")


if __name__ == "__main__":
    tyro.cli(main)
