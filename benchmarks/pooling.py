"""What `rerank` makes of solvers of equal and of differing strength. See docs/judging.md.

A number stands for a made-up solver whose first attempt is right so many times in 100, and whose
wrong attempts are small changes to the true answer. `run` is `solve` with its defaults, and `file`
is the submission of `embed` under another seed, without its confidences.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import tyro
from harness import RUNS, Outcomes, Row, chosen, file_for, outcomes
from numpy.typing import NDArray
from scipy import ndimage
from tallies import RIGHT, numbered

import rulevec
from rulevec import Grid, TaskSet
from rulevec.tasks.task import Pair
from rulevec.tools.judging.pools import Pool, best_two
from rulevec.ttt.votes import Candidate

Cells = NDArray[Any]

POOLS: list[tuple[int | str, ...]] = [
    (100, "run"),
    ("run", "file", 60),
    (30, 70),
    (40, 40),
    (40, 40, 40),
    ("run", "file"),
]
DRAWS = 20
SECOND = 0.08  # the share of a made-up solver's second attempts that are right


def regions(mask: Cells) -> Iterator[Cells]:
    numbers, count = ndimage.label(mask, np.ones((3, 3)))
    return (numbers == number for number in range(1, count + 1))


def slips(source: Cells, answer: Cells, rng: np.random.Generator) -> dict[str, Grid]:
    """Make a wrong answer of each kind that applies. They all differ from each other."""
    colours, counts = np.unique(answer, return_counts=True)
    ground = colours[counts.argmax()]
    objects = [(r, c) for c in colours if c != ground for r in regions(answer == c)]
    ways = [(axis, step) for axis in (0, 1) for step in (-1, 1)]
    options: dict[str, list[Callable[[], Any]]] = defaultdict(list)
    for axis, step in ways:
        neighbours = np.roll(answer, step, axis)
        for cell in map(tuple, np.argwhere(neighbours != answer)):
            only = np.zeros(answer.shape, bool)
            only[cell] = True
            options["one cell"].append(partial(np.where, only, neighbours, answer))
    for mask, colour in objects:
        for other in colours[(colours != colour) & (colours != ground)]:
            options["object recoloured"].append(partial(np.where, mask, other, answer))
        for axis, step in ways:
            moved, cleared = np.roll(mask, step, axis), np.where(mask, ground, answer)
            options["object moved"].append(partial(np.where, moved, colour, cleared))
    if source.shape == answer.shape:
        for mask in regions(source != answer):
            options["change left out"].append(partial(np.where, mask, source, answer))
    for axis in (0, 1):
        options["mirrored"].append(partial(np.flip, answer, axis))
        for line in range(answer.shape[axis] if answer.shape[axis] > 1 else 0):
            options["line dropped"].append(partial(np.delete, answer, line, axis))
    options["input copied"].append(lambda: source)
    found: dict[str, Grid] = {}
    for kind, makers in options.items():
        grids = (Grid(makers[number]()) for number in rng.permutation(len(makers)))
        if new := next((g for g in grids if g not in (Grid(answer), *found.values())), None):
            found[kind] = new
    return found


def judged(
    pair: Pair,
    run: Sequence[Candidate],
    file: Sequence[Candidate],
    likelihood: Callable[[Grid], float],
) -> Row:
    """Record one test input. Its grids are numbered, and the true answer is 0."""
    assert pair.output
    wrong = slips(
        np.asarray(pair.input), np.asarray(pair.output), np.random.default_rng(0)
    ).values()
    grids = list(
        dict.fromkeys([pair.output, *wrong, *(each.grid for each in (*run[:8], *file[:2]))])
    )
    return {
        "likelihoods": [round(likelihood(grid), 4) for grid in grids],
        "slips": list(map(grids.index, wrong)),
        "run": [(grids.index(each.grid), round(each.confidence or 0, 4)) for each in run[:8]],
        "file": [(grids.index(each.grid), None) for each in file[:2]],
    }


def attempts(
    solver: int | str, tests: list[Row], seed: int, number: int
) -> Iterator[dict[Any, Any]]:
    """Half of a made-up solver's luck is that of all solvers, as tasks differ in difficulty."""
    shared, own = np.random.default_rng([seed]), np.random.default_rng([seed, 1 + number])
    for test in tests:
        if isinstance(solver, str):
            yield {numbered(n): confidence for n, confidence in test[solver][:2]}
            continue
        luck = own.choice([shared.random(), own.random()]) - solver / 100
        tried = own.permutation(test["slips"])[:2].tolist()
        if luck < SECOND:
            tried.insert(int(luck >= 0), 0)
        yield dict.fromkeys(map(numbered, tried[:2]))


def figures(pool: Sequence[int | str], tests: list[Row], seed: int) -> list[float]:
    """Give the best solver's pass@1, and both scores of the vote and of `rerank`.

    `rerank` is scored twice. The second time, it is told each solver's share of right answers.
    """

    def share(ranked: Iterable[Iterable[Grid]], k: int) -> float:
        return 100 * fmean(RIGHT in list(grids)[:k] for grids in ranked)

    def by_vote(one: Pool) -> list[Grid]:
        votes = Counter((rank, g) for given in one.attempts for rank, g in enumerate(given))
        return sorted(one.grids, key=lambda grid: (-votes[0, grid], -votes[1, grid]))

    solvers = [list(attempts(solver, tests, seed, number)) for number, solver in enumerate(pool)]
    pools = [
        Pool(
            attempts=given,
            likelihoods={numbered(n): x for n, x in enumerate(test["likelihoods"])},
            own={numbered(n): confidence for n, confidence in test["run"]},
        )
        for test, *given in zip(tests, *solvers, strict=True)
    ]
    weights = [
        None if name == "run" else share(x, 1) / 100 for name, x in zip(pool, solvers, strict=True)
    ]
    weighted = [replace(each, weights=weights) for each in pools]
    ways = list(map(by_vote, pools)), list(map(best_two, pools)), list(map(best_two, weighted))
    return [max(share(each, 1) for each in solvers), *(share(w, k) for w in ways for k in (1, 2))]


def main(source: str = "arc1/eval", tasks: str = "2:4", outcomes_in: Outcomes = RUNS) -> None:
    model = rulevec.load_model("arc1-10m")

    def measure(group: TaskSet) -> list[Row]:
        fit = rulevec.adapt(model, group[0])
        other, tests = rulevec.adapt(model, group[0], method="embed", seed=1), []
        for pair in group[0].test:
            likelihood = partial(fit.log_probability, pair.input)
            tests.append(
                judged(pair, fit.predict(pair.input), other.predict(pair.input), likelihood)
            )
        return [{"tests": tests}]

    rows = outcomes(file_for(outcomes_in, "pooling", source), chosen(source, tasks), measure)
    tests = [test for row in rows for test in row["tests"]]
    print(f"{len(tests)} test inputs: best pass@1; pass@1 and @2 by vote, rerank and with weights")
    for pool in POOLS:
        means = np.mean([figures(pool, tests, seed) for seed in range(DRAWS)], axis=0)
        print("|", ", ".join(map(str, pool)), *(f"| {mean:.1f}" for mean in means), "|")


if __name__ == "__main__":
    tyro.cli(main)
