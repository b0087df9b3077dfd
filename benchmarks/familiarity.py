"""Does running the known rules name a disguised rule, tell it from a new one, and find chains?

The tasks are made of ARC-GEN's pairs, on which no bundled model was trained. The search was tuned
on every second of the trained rules, from the first, and is measured here on the others. See
docs/familiarity.md.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from harness import RUNS, Outcomes, Row, chosen, file_for, outcomes, percent, stored

import rulevec
from rulevec import Grid, Model, Pair, Task, TaskSet
from rulevec.experiments.crossed import RULES
from rulevec.experiments.neighbours import auroc
from rulevec.seeds import stream
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import SYMMETRIES
from rulevec.tools.similar.fits import searched
from rulevec.tools.similar.public import of_results, training_library
from rulevec.tools.similar.search import nearest

TEST_PAIRS = 20  # the first of each rule


def _crop(cells: Any) -> Any:
    rows, columns = np.nonzero(cells if cells.any() else 1 + cells)
    return cells[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


# Training tasks whose rules apply to any grid. Their programs only make the chains' outputs.
SECOND_RULES: dict[str, Callable[[Any], Any]] = {
    "67a3c6ac": RULES["mirror"],
    "68b16354": RULES["flip"],
    "3c9b0459": RULES["half_turn"],
    "ed36ccf7": RULES["quarter_turn"],
    "74dd1130": RULES["transpose"],
    "c59eb873": RULES["enlarge"],
    "a416b8f3": RULES["repeat"],
    "6d0aefbc": RULES["unfold"],
    "1e0a9b12": RULES["fall"],
    "1cf80156": _crop,
}


def disguised(task: Task) -> Task:
    rng = stream(0, "disguise", task.id)
    turn = SYMMETRIES[rng.integers(len(SYMMETRIES))]
    variant = replace(turn, colours=(0, *(1 + rng.permutation(9)).tolist()))
    return variant.of(Demonstrations.of(task)).as_task(task.id)


def of_size(rules: list[Task], sides: range, pairs: int) -> Iterator[Task]:
    """Make a task of each rule that has enough test pairs with such a longest side."""
    for rule in rules:
        own = [p for p in rule.train[:TEST_PAIRS] if max(max(g.shape) for g in p.grids) in sides]
        if len(own) >= pairs:
            yield Task(rule.id, own[:pairs])


def chains(rules: list[Task]) -> Iterator[Task]:
    """Follow each rule by a second one, where that changes every output."""
    firsts = (task for task in of_size(rules, range(11), 3) if task.id not in SECOND_RULES)
    for task, (id, second) in zip(firsts, cycle(SECOND_RULES.items())):
        pairs = [Pair(p.input, Grid(second(np.asarray(p.output)))) for p in task.train]
        if all(new.output != old.output for new, old in zip(pairs, task.train, strict=True)):
            yield Task(f"{task.id}+{id}", pairs)


def named(model: Model, tasks: TaskSet) -> Iterator[Row]:
    """Name each task's rule as `similar` does, and by the cosine and the grid statistics alone."""
    known = [training_library(model)]
    for id, fit in searched(model, tasks, {"preset": "quick"}, familiarity=True).items():
        run, unrun = (of_results(model, [each]) for each in (fit, replace(fit, matches=None)))
        found = nearest(run, known, 5)[id]
        (cosine,), (looks,) = (nearest(unrun, known, 1, by)[id] for by in ("rule", "statistics"))
        yield {
            "familiarity": fit.familiarity,
            "cosine": round(cosine.similarity, 3),
            "statistics": round(looks.similarity, 3),
            "first": found[0].id,
            "in the top 5": id in [each.id for each in found],
            "first by cosine": cosine.id,
            "first by statistics": looks.id,
        }


def steady(model: Model, tasks: TaskSet) -> Iterator[Row]:
    find = partial(rulevec.familiarity, model)
    ways = {"plain": find(tasks), "seed 1": find(tasks, seed=1)}
    ways["disguised"] = find(map(disguised, tasks))
    return ({way: values[id] for way, values in ways.items()} for id in tasks.ids)


def chained(model: Model, tasks: TaskSet) -> Iterator[Row]:
    """The control is whether the backbone reproduces a task when it is told the two rules."""
    for task in tasks:
        (first, second), found = task.id.split("+"), rulevec.explain(model, task, preset="quick")
        told = ((p.output, rulevec.apply(model, first, p.input, then=second)) for p in task.train)
        yield {
            "verdict": found.verdict,
            "rules": [each.rule for each in found.rules],
            "right if told": all(y in [c.grid for c in ranked[:1]] for y, ranked in told),
        }


def summary(rows: dict[str, list[Row]]) -> Iterator[str]:
    trained, new, both = rows["trained"], rows["new"], rows["trained"] + rows["new"]
    for key in ("first", "first by cosine", "first by statistics"):
        yield f"{key}: {percent([row[key] == row['id'] for row in trained])}"
    yield f"in the top 5: {percent([row['in the top 5'] for row in trained])}"
    is_trained = np.arange(len(both)) < len(trained)
    for key in ("familiarity", "cosine", "statistics") if trained and new else ():
        for found in auroc("", "", np.array([row[key] for row in both]), is_trained):
            interval = np.round(found.interval or (), 2)
            yield f"AUROC of {key}, against {len(new)} new rules: {found.value:.3f} {interval}"
    if some := rows["steadiness"]:
        for way in ("seed 1", "disguised"):
            r = np.corrcoef([[row[key] for row in some] for key in ("plain", way)])[0, 1]
            yield f"correlation with {way}: {r:.3f} on {len(some)} tasks"
    of_two = [row for row in rows["chains"] if row["verdict"] != "known"]
    yield f"chains that one known rule solves: {len(rows['chains']) - len(of_two)}"
    yield f"composed: {percent([row['verdict'] == 'composed' for row in of_two])}"
    possible = [row["verdict"] == "composed" for row in of_two if row["right if told"]]
    yield f"composed, of those that the backbone gets right if told: {percent(possible)}"


def main(arc_gen: Path | None = None, most: int = 100, outcomes_in: Outcomes = RUNS) -> None:
    """Print the figures from the stored outcomes, after measuring what they lack.

    Args:
        arc_gen: ARC-GEN's pairs, as a file for each rule. Without it, nothing is measured.
        most: Tasks of each kind.
    """
    kinds = ("trained", "new", "chains", "steadiness")
    paths = {kind: file_for(outcomes_in, "familiarity", kind) for kind in kinds}
    if arc_gen:
        model, every = rulevec.load_model(), rulevec.load_tasks(arc_gen)
        trained = [rule for rule in every if rule.id in model.embeddings][1::2]
        new = [rule for rule in every if rule.id not in model.embeddings]
        for kind, rules in (("trained", trained), ("new", new)):
            tasks = TaskSet(map(disguised, of_size(rules, range(9, 17), 4)))[:most]
            outcomes(paths[kind], tasks, partial(named, model))
        outcomes(paths["chains"], TaskSet(chains(trained))[:most], partial(chained, model))
        outcomes(paths["steadiness"], chosen("conceptarc", "0:3")[:most], partial(steady, model))
    print(*summary({kind: [*stored(path).values()] for kind, path in paths.items()}), sep="\n")


if __name__ == "__main__":
    tyro.cli(main)
