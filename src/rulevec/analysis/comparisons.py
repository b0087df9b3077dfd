"""Two solvers on the same tasks. Most of their outcomes agree, so only a paired test has power."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import NormalDist
from typing import Any

from rulevec.analysis.scores import Estimate, has_answers, marks, wilson
from rulevec.arguments import public
from rulevec.config.fields import bounded
from rulevec.errors import RulevecError, counted, warn
from rulevec.results.attempts import ByTask
from rulevec.results.solvers import Submission, read_answers
from rulevec.tasks.task import Task, as_tasks


@dataclass(frozen=True, kw_only=True)
class Comparison:
    k: int
    """The attempts that count."""
    tasks: int
    """Those with answers that both tried."""
    a: Estimate
    b: Estimate
    difference: Estimate
    """`a` less `b` in points, with a paired 95% interval."""
    p_value: float
    """Of McNemar's exact test, two-sided."""
    only_a: tuple[str, ...]
    only_b: tuple[str, ...]
    not_shared: tuple[str, ...]
    """Tasks that only one of them tried."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@public
def compare(
    a: Submission, b: Submission, tasks: Task | Iterable[Task], *, k: int = 2
) -> Comparison:
    """Compare the task scores of two runs or submissions, on those of `tasks` that both tried."""
    tasks, k = as_tasks(tasks), bounded("k", k, 1, 2)
    sides = [read_answers(side, tasks).attempts for side in (a, b)]
    tried = {task.id: sum(task.id in side for side in sides) for task in tasks if has_answers(task)}
    shared = [tasks[id] for id, count in tried.items() if count == 2]
    if not shared:
        raise RulevecError("the two share no task whose answers are known")
    if not_shared := tuple(id for id, count in tried.items() if count == 1):
        warn(f"left out {counted(len(not_shared), 'task')} that only one of the two tried")
    return replace(paired(sides[0], sides[1], shared, k), not_shared=not_shared)


def paired(a: ByTask, b: ByTask, shared: Sequence[Task], k: int = 2) -> Comparison:
    first, second = ([all(marks(t, side[t.id], k)) for t in shared] for side in (a, b))
    only_a, only_b = (
        tuple(t.id for t, won, also in zip(shared, one, other, strict=True) if won and not also)
        for one, other in ((first, second), (second, first))
    )
    return Comparison(
        k=k,
        tasks=len(shared),
        a=wilson(sum(first) / len(shared), len(shared)),
        b=wilson(sum(second) / len(shared), len(shared)),
        difference=paired_difference(len(only_a), len(only_b), len(shared)),
        p_value=mcnemar(len(only_a), len(only_b)),
        only_a=only_a,
        only_b=only_b,
        not_shared=(),
    )


def paired_difference(wins: int, losses: int, trials: int) -> Estimate:
    """Agresti and Min's interval: Wald's, with half a task added to each of the four outcomes."""
    gap, total = wins - losses, trials + 2
    margin = NormalDist().inv_cdf(0.975) * math.sqrt(wins + losses + 1 - gap**2 / total)
    low, high = (100 * (gap + sign * margin) / total for sign in (-1, 1))
    return Estimate(value=100 * gap / trials, low=max(low, -100), high=min(high, 100))


def mcnemar(wins: int, losses: int) -> float:
    """The chance of a split at least so uneven, if each disagreement were a fair coin's."""
    tail = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return float(min(1, 2 * tail / 2 ** (wins + losses)))
