"""Two solvers on the same tasks. Most of their outcomes agree, so only a paired test has power."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

from rulevec.analysis.scores import Estimate, has_answers, marks, wilson
from rulevec.arguments import public
from rulevec.config.fields import bounded
from rulevec.errors import RulevecError
from rulevec.results.solvers import Answers, Submission, read_answers
from rulevec.tasks.task import Task, as_tasks


@dataclass(frozen=True, kw_only=True)
class Comparison:
    k: int
    """The attempts that count."""
    tasks: int
    """How many were scored."""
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
    attempted: bool = False
    """Whether only the tasks that both tried were scored. Otherwise a missing one is wrong."""
    seen: tuple[str, ...] = ()
    """Scored tasks that the model of either was trained on, as far as its run records."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@public
def compare(
    a: Submission,
    b: Submission,
    tasks: Task | Iterable[Task],
    *,
    k: int = 2,
    attempted: bool = False,
) -> Comparison:
    """Compare the task scores of two runs or submissions. A task that one lacks counts as wrong.

    With `attempted`, only the tasks that both tried count.
    """
    tasks, k = as_tasks(tasks), bounded("k", k, 1, 2)
    one, other = (read_answers(side, tasks) for side in (a, b))
    answered = list(filter(has_answers, tasks))
    if not answered:
        raise RulevecError("not scored: the tasks hold no test answers")
    if attempted and not any(t.id in one.attempts and t.id in other.attempts for t in answered):
        raise RulevecError("the two share no task whose answers are known")
    return paired(one, other, answered, k, attempted=attempted)


def paired(
    a: Answers, b: Answers, tasks: Sequence[Task], k: int = 2, *, attempted: bool = False
) -> Comparison:
    tried = {task.id: (task.id in a.attempts) + (task.id in b.attempts) for task in tasks}
    scored = [task for task in tasks if tried[task.id] == 2 or not attempted]
    first, second = (
        [all(marks(t, side.attempts.get(t.id, []), k)) for t in scored] for side in (a, b)
    )
    only_a, only_b = (
        tuple(t.id for t, won, also in zip(scored, one, other, strict=True) if won and not also)
        for one, other in ((first, second), (second, first))
    )
    return Comparison(
        k=k,
        tasks=len(scored),
        a=wilson(sum(first) / len(scored), len(scored)),
        b=wilson(sum(second) / len(scored), len(scored)),
        difference=paired_difference(len(only_a), len(only_b), len(scored)),
        p_value=mcnemar(len(only_a), len(only_b)),
        only_a=only_a,
        only_b=only_b,
        not_shared=tuple(id for id, count in tried.items() if count == 1),
        attempted=attempted,
        seen=tuple(task.id for task in scored if task in a.exposure or task in b.exposure),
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
