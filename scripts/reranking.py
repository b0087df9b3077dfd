"""The figures of docs/judging.md: does a fit recognise answers that it could not produce?

    python scripts/reranking.py [--model M] [--out FILE]

Each test input of the even half that `two-step` gets wrong has its true answer scored against
slips, which are made from that answer without any model. A backbone with no fit is the control,
since a slip can look odd to one who has no idea of the rule. The file keeps what is finished.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

import rulevec
from rulevec import Grid
from rulevec.analysis.scores import wilson
from rulevec.storage.files import write_json

Cells = NDArray[Any]


def regions(mask: Cells) -> Iterator[Cells]:
    numbers, count = ndimage.label(mask, np.ones((3, 3)))
    return (numbers == number for number in range(1, count + 1))


def slips(source: Cells, answer: Cells, rng: np.random.Generator) -> dict[str, Grid]:
    """One of each kind that applies, all unlike the answer and each other."""
    colours, counts = np.unique(answer, return_counts=True)
    ground = colours[counts.argmax()]
    objects = [(r, c) for c in colours if c != ground for r in regions(answer == c)]
    ways = [(axis, step) for axis in (0, 1) for step in (-1, 1)]
    options: dict[str, list[Callable[[], Cells]]] = defaultdict(list)
    for axis, step in ways:
        neighbours = np.roll(answer, step, axis)
        for cell in map(tuple, np.argwhere(neighbours != answer)):
            only = np.zeros(answer.shape, bool)
            only[cell] = True
            options["one cell"].append(lambda m=only, n=neighbours: np.where(m, n, answer))
    for mask, colour in objects:
        for other in colours[(colours != colour) & (colours != ground)]:
            options["object recoloured"].append(lambda m=mask, c=other: np.where(m, c, answer))
        for axis, step in ways:
            moved, cleared = np.roll(mask, step, axis), np.where(mask, ground, answer)
            options["object moved"].append(lambda m=moved, c=colour, g=cleared: np.where(m, c, g))
    if source.shape == answer.shape:
        for mask in regions(source != answer):
            options["change left out"].append(lambda m=mask: np.where(m, source, answer))
    for axis in (0, 1):
        options["mirrored"].append(lambda a=axis: np.flip(answer, a))
        for line in range(answer.shape[axis] if answer.shape[axis] > 1 else 0):
            options["line dropped"].append(lambda a=axis, n=line: np.delete(answer, n, a))
    options["input copied"].append(lambda: source)
    found: dict[str, Grid] = {}
    for kind, makers in options.items():
        grids = (Grid(makers[number]()) for number in rng.permutation(len(makers)))
        if new := next((g for g in grids if g not in (Grid(answer), *found.values())), None):
            found[kind] = new
    return found


def measure(model: rulevec.Model, task: rulevec.Task) -> list[dict[str, Any]]:
    """The log-probabilities for each test input that both attempts miss."""
    shown, rows = task.without_answers(), []
    fitted = rulevec.adapt(model, shown, method="two-step", preset="quick", order="given")
    still = {"start": model.embeddings.centre, "embed_steps": 1, "embed_rate": 0, "order": "given"}
    control = rulevec.adapt(model, shown, method="embed", preset="quick", **still)
    for pair in task.test:
        own = [candidate.grid for candidate in fitted.predict(pair.input)[:2]]
        if pair.output is None or pair.output in own:
            continue
        wrong = slips(np.asarray(pair.input), np.asarray(pair.output), np.random.default_rng(0))
        grids = {kind: grid for kind, grid in wrong.items() if grid not in own}
        grids |= {"true": pair.output} | ({"own": own[0]} if own else {})
        rows.append(
            {
                name: {kind: judge.log_probability(pair.input, g) for kind, g in grids.items()}
                for name, judge in (("fitted", fitted), ("no fit", control))
            }
        )
    return rows


def summary(rows: list[dict[str, float]]) -> Iterator[tuple[str, list[bool], float]]:
    """Each line's outcomes, and their chance in percent."""
    pools = [{kind: x for kind, x in row.items() if kind != "own"} for row in rows]
    for k in (1, 2):
        ranks = [sum(x >= pool["true"] for x in pool.values()) for pool in pools]
        chance = np.mean([min(1, k / len(pool)) for pool in pools])
        yield f"in the top {k}", [rank <= k for rank in ranks], 100 * float(chance)
    for kind in sorted({kind for row in rows for kind in row} - {"true"}):
        yield f"above: {kind}", [row["true"] > row[kind] for row in rows if kind in row], 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--out", type=Path, default=Path("runs/reranking.json"))
    given = parser.parse_args()
    model = rulevec.load_model(given.model)
    done = json.loads(given.out.read_text()) if given.out.exists() else {}
    for task in rulevec.load_tasks("arc1/eval")[::2]:
        if task.id not in done:
            done[task.id] = measure(model, task)
            write_json(given.out, done)
    rows = [row for task in done.values() for row in task]
    print(f"{len(rows)} test inputs of {sum(map(bool, done.values()))} tasks")
    for judge in ("fitted", "no fit"):
        for name, outcomes, chance in summary([row[judge] for row in rows]):
            found = wilson(float(np.mean(outcomes)), len(outcomes))
            print(
                f"{judge:7}{name:26}{len(outcomes):4} {found.value:5.1f} "
                f"({found.low:.1f}-{found.high:.1f}), chance {chance:.1f}"
            )


if __name__ == "__main__":
    main()
