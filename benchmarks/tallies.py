"""How an outcome keeps a task's views, so that any ranking or confidence can be tried on them.

An outcome holds no grids. It numbers each test input's distinct answers, and the true one is 0.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from harness import Row

from rulevec import Candidate, Grid, Result, View, tally
from rulevec.ttt.confidence import loss_ratio, with_confidences

Weights = Mapping[str, float] | None
Tally = list[tuple[int, int, float]]
"""For each answer of one stage: its number, its votes and its log-probability."""


def numbered(number: int) -> Grid:
    """Make a grid that stands for the answer with this number."""
    return Grid([[int(digit) for digit in f"{number:04}"]])


RIGHT = numbered(0)


def row_of(result: Result, plain_views: int) -> Row:
    """`plain_views` is the number of views of a stage without test-time augmentation."""
    stages, losses, tests = {}, {}, []
    for stage in result.stages:
        losses[stage.name] = result.losses[stage.name]
        ratio = float(f"{loss_ratio(losses):.3g}")
        stages[stage.name] = {"views": stage.turned_views or plain_views, "loss ratio": ratio}
    for pair, by_stage in zip(result.task.test, result.tallies, strict=False):
        grids = [*dict.fromkeys([pair.output, *(c.grid for t in by_stage.values() for c in t)])]
        tallies = {
            stage: [(grids.index(c.grid), c.votes, round(c.log_probability, 4)) for c in candidates]
            for stage, candidates in by_stage.items()
        }
        tests.append(shortened(tallies))
    return {"stages": stages, "tests": tests}


def shortened(tallies: Mapping[str, Tally]) -> dict[str, Tally]:
    """Drop the wrong answers with a single vote that cannot be among the best two of any stages."""
    given = Counter(number for each in tallies.values() for number, _, _ in each)
    kept = {}
    for stage, answers in tallies.items():
        alone = [number for number, votes, _ in answers if number and votes == given[number] == 1]
        kept[stage] = [answer for answer in answers if answer[0] not in alone[2:]]
    return kept


def ranked(row: Row, stages: Sequence[str], weights: Weights) -> list[tuple[Candidate, ...]]:
    """Rank the views of `stages` as `Fitted.predict` does, for each test input."""
    views = sum(row["stages"][stage]["views"] for stage in stages)
    ratio = row["stages"][stages[-1]]["loss ratio"]
    return [with_confidences(tally(_views(t, stages)), views, ratio, weights) for t in row["tests"]]


def _views(test: Mapping[str, Tally], stages: Sequence[str]) -> Iterator[View]:
    for stage in stages:
        for number, votes, log_probability in test[stage]:
            yield from [View(numbered(number), log_probability, stage)] * votes


def is_solved(rankings: Sequence[Sequence[Candidate]], k: int) -> bool:
    return all(RIGHT in [each.grid for each in ranking[:k]] for ranking in rankings)
