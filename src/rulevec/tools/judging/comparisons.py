"""Two solvers on the same tasks. Most of their outcomes agree, so only a paired test has power."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

from rulevec.arguments import bounded, public
from rulevec.display import Part, Table, Text
from rulevec.display.notebook import Displayed
from rulevec.errors import RulevecError
from rulevec.runner.results import marks
from rulevec.runner.shortfall import cut_short, shortfall_notes
from rulevec.tasks.task import Task, as_tasks
from rulevec.tools.judging.answers import Answers, Submission, read_answers
from rulevec.tools.judging.scores import Estimate, seen_note, wilson


@dataclass(frozen=True, kw_only=True)
class Comparison(Displayed):
    k: int
    """The number of attempts that count."""
    tasks: int
    """How many were scored."""
    a: Estimate
    b: Estimate
    difference: Estimate
    """`a` minus `b` in points, with a paired 95% interval."""
    p_value: float
    """The two-sided p-value of McNemar's exact test."""
    only_a: tuple[str, ...]
    only_b: tuple[str, ...]
    not_shared: tuple[str, ...]
    """Tasks that only one of them tried."""
    attempted: bool = False
    """Whether only the tasks that both tried were scored. Otherwise a missing one is wrong."""
    seen: tuple[str, ...] = ()
    """Scored tasks that the model of either was trained on, as far as its run records."""
    cut_short: tuple[str, ...] = ()
    """Scored tasks for which a time limit left out steps in either run."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def display(self, a: str = "", b: str = "") -> Iterator[Part]:
        sides, gap = (("A", a, self.a, self.only_a), ("B", b, self.b, self.only_b)), self.difference
        rows = [(side, name, str(score), str(len(only))) for side, name, score, only in sides]
        yield Table(("", "", f"pass@{self.k} on {self.tasks} tasks", "solved alone"), rows)
        interval = f"paired 95% interval {gap.low:+.1f} to {gap.high:+.1f}"
        yield f"A less B: {gap.value:+.1f} points ({interval})."
        yield f"McNemar's exact test: p = {self.p_value:.2g}."
        rule = "A missing task counts as wrong."
        rule = "Only tasks that both tried count." if self.attempted else rule
        yield Text(f"{rule} Tried by only one of the two: {len(self.not_shared)}.", "dim")
        yield from seen_note(self.seen)
        yield from shortfall_notes(self.cut_short)
        yield from (f"Only {side}: {', '.join(only)}" for side, _, _, only in sides if only)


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
    answered = [task for task in tasks if task.has_answers]
    if not answered:
        raise RulevecError("not scored: the tasks hold no test answers")
    if attempted and not any(t.id in one.attempts and t.id in other.attempts for t in answered):
        raise RulevecError("the two share no task whose answers are known")
    return paired(one, other, answered, k, attempted=attempted)


def paired(
    a: Answers, b: Answers, tasks: Sequence[Task], k: int = 2, *, attempted: bool = False
) -> Comparison:
    from scipy.stats import binomtest  # slow to import

    tried = {task.id: (task.id in a.attempts) + (task.id in b.attempts) for task in tasks}
    scored = [task for task in tasks if tried[task.id] == 2 or not attempted]
    first, second = (
        [all(marks(t, side.attempts.get(t.id, []), k)) for t in scored] for side in (a, b)
    )
    only_a, only_b = (
        tuple(t.id for t, won, also in zip(scored, one, other, strict=True) if won and not also)
        for one, other in ((first, second), (second, first))
    )
    cut = cut_short(a.run) | cut_short(b.run)
    return Comparison(
        k=k,
        tasks=len(scored),
        a=wilson(sum(first) / len(scored), len(scored)),
        b=wilson(sum(second) / len(scored), len(scored)),
        difference=paired_difference(len(only_a), len(only_b), len(scored)),
        p_value=float(binomtest(len(only_a), max(1, len(only_a + only_b))).pvalue),
        only_a=only_a,
        only_b=only_b,
        not_shared=tuple(id for id, count in tried.items() if count == 1),
        attempted=attempted,
        seen=tuple(task.id for task in scored if task in a.exposure or task in b.exposure),
        cut_short=tuple(task.id for task in scored if task.id in cut),
    )


def paired_difference(wins: int, losses: int, trials: int) -> Estimate:
    """Agresti and Min's interval: Wald's, with half a task added to each of the four outcomes."""
    gap, total = wins - losses, trials + 2
    margin = NormalDist().inv_cdf(0.975) * math.sqrt(wins + losses + 1 - gap**2 / total)
    low, high = (100 * (gap + sign * margin) / total for sign in (-1, 1))
    return Estimate(value=100 * gap / trials, low=max(low, -100), high=min(high, 100))
