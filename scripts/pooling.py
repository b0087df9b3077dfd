"""The table of docs/judging.md: what `rerank` makes of solvers of equal and of differing strength.

    python scripts/pooling.py [--tasks START:STEP] [--runs DIR]

A number stands for a made-up solver whose first attempt is right so many times in 100, and whose
wrong attempts are the slips of `reranking.py`. `run` is `solve` with its defaults, and `file` is
the bare submission of `embed` under another seed. Each task is fitted once, and the folder resumes.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from reranking import slips

import rulevec
from rulevec import Grid, TaskSet
from rulevec.analysis.ballots import Ballot, choose
from rulevec.analysis.judgements import read_partial, write_partial
from rulevec.api.reranking import attempts_at, ballots_of, judge
from rulevec.results.solvers import Answers, answers_of
from rulevec.ttt.procedure import Procedure

POOLS = (
    (100,),
    (100, "run"),
    ("file", 100),
    (30, 70),
    ("run", "file", 100),
    ("run", "file", 60),
    (30, 30, 70),
    (40, 40),
    (40, 40, 40),
    ("run", "file"),
)
DRAWS, FEW = 20, 6
SECOND = 0.08  # the share of a made-up solver's second attempts that are right

Slips = dict[str, list[list[Grid]]]


def made_up(strength: int, tasks: TaskSet, wrong: Slips, seed: int, number: int) -> Answers:
    """Half of its luck is that of all solvers, as tasks differ in their difficulty."""
    shared, own = np.random.default_rng([seed]), np.random.default_rng([seed, 1 + number])
    attempts: dict[str, list[Sequence[Grid | None]]] = {task.id: [] for task in tasks}
    for task in tasks:
        for pair, grids in zip(task.test, wrong[task.id], strict=True):
            luck = own.choice([shared.random(), own.random()]) - strength / 100
            tried: list[Grid | None] = [grids[n] for n in own.permutation(len(grids))[:2]]
            if luck < SECOND:
                tried.insert(int(luck >= 0), pair.output)
            attempts[task.id].append(tried[:2])
    return Answers(attempts=attempts)


def by_vote(ballot: Ballot) -> list[Grid]:
    """First attempts, then later ones, then the order of the solvers."""
    votes = Counter((rank, g) for given in ballot.attempts for rank, g in enumerate(given))
    return sorted(ballot.grids, key=lambda grid: (-votes[0, grid], -votes[1, grid]))


def by_fit(ballot: Ballot) -> list[Grid]:
    return sorted(ballot.grids, key=lambda grid: -ballot.likelihoods.get(grid, -np.inf))


def figures(ballots: list[Ballot], answers: list[Grid | None]) -> list[float]:
    """The best solver's pass@1; then both scores by vote, by the fit alone, and by `rerank`."""

    def share(chosen: Sequence[Sequence[Grid]], k: int) -> float:
        return 100 * fmean(
            answer in grids[:k] for answer, grids in zip(answers, chosen, strict=True)
        )

    alone = zip(*([list(given) for given in ballot.attempts] for ballot in ballots), strict=True)
    ways = list(map(by_vote, ballots)), list(map(by_fit, ballots)), choose(ballots)
    return [max(share(each, 1) for each in alone), *(share(w, k) for w in ways for k in (1, 2))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", default="2:4", help="every STEP-th task, from START")
    parser.add_argument("--runs", type=Path, default=Path("runs/pooling"))
    given = parser.parse_args()
    start, step = map(int, given.tasks.split(":"))
    model, tasks = rulevec.load_model(), rulevec.load_tasks("arc1/eval")[start::step]
    run = rulevec.solve(model, tasks, out=given.runs / "run")
    other = rulevec.solve(model, tasks, method="embed", seed=1, out=given.runs / "file")
    two = {id: [tried[:2] for tried in r.attempts()] for id, r in other.results.items()}
    real = {"run": answers_of(run), "file": Answers(attempts=two)}
    wrong: Slips = {
        task.id: [
            [*slips(np.asarray(p.input), np.asarray(p.output), np.random.default_rng(0)).values()]
            for p in task.test
        ]
        for task in tasks
    }

    procedure, path = Procedure.of(model, None), given.runs / "judgements.json"
    done = read_partial(path, procedure.identity(model), {})
    for task in (task for task in tasks if task.id not in done):
        each = zip(task.test, wrong[task.id], attempts_at(task, [*real.values()]), strict=True)
        pools = [{p.output, *grids, *a, *b} for p, grids, (a, b) in each if p.output]
        done[task.id] = judge(model, procedure, task.without_answers(), pools)
        write_partial(path, procedure.identity(model), {}, done)

    answers = [pair.output for task in tasks for pair in task.test]
    print(f"{len(answers)} test inputs of {len(tasks)} tasks, and draws of {FEW} of them")
    print("pool | best pass@1 | vote | the fit alone | rerank | of few: best pass@1, rerank pass@2")
    for pool in POOLS:
        whole, few = [], []
        for seed in range(DRAWS):
            solvers = [
                real[s] if isinstance(s, str) else made_up(s, tasks, wrong, seed, number)
                for number, s in enumerate(pool)
            ]
            ballots = [b for t in tasks for b in ballots_of(attempts_at(t, solvers), done[t.id])]
            whole.append(figures(ballots, answers))
            some = np.random.default_rng(seed).permutation(len(answers))[:FEW]
            few.append(figures([ballots[n] for n in some], [answers[n] for n in some]))
        below = sum(row[-1] < row[0] for row in whole)
        print(pool, np.mean(whole, 0).round(1), np.mean(few, 0)[[0, -1]].round(1), "below:", below)


if __name__ == "__main__":
    main()
