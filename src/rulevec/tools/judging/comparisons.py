"""Two solvers on the same tasks. Most of their outcomes agree, so only a paired test has power."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from rulevec.arguments import bounded, public
from rulevec.display import Part, Table, Text
from rulevec.display.notebook import Displayed
from rulevec.errors import RulevecError
from rulevec.runner.shortfall import cut_short, shortfall_notes
from rulevec.tasks.labels import warn_of_unmatched
from rulevec.tasks.task import Labels, Task, as_tasks
from rulevec.tools.judging.answers import Answers, Submission, read_answers
from rulevec.tools.judging.by_familiarity import (
    By,
    ComparedByFamiliarity,
    compared_by_familiarity,
    values_of,
)
from rulevec.tools.judging.estimates import Estimate, paired_difference, wilson
from rulevec.tools.judging.scores import by_label, seen_note, solved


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
    by_label: dict[str, "Comparison"] = field(default_factory=dict, hash=False)
    familiarity: ComparedByFamiliarity | None = None

    def to_json(self) -> dict[str, Any]:
        """The parts by label and by familiarity are there only if they were asked for."""
        found = asdict(replace(self, by_label={}))
        del found["by_label"]
        if self.by_label:
            found["labels"] = {name: each.to_json() for name, each in self.by_label.items()}
        return {name: value for name, value in found.items() if value is not None}

    def display(self, a: str = "", b: str = "") -> Iterator[Part]:
        sides, gap = (("A", a, self.a, self.only_a), ("B", b, self.b, self.only_b)), self.difference
        rows: list[tuple[str, ...]]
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
        if self.by_label:
            rows = [
                (
                    name,
                    str(c.tasks),
                    str(c.a),
                    str(c.b),
                    f"{c.difference.value:+.1f}",
                    f"{c.p_value:.2g}",
                )
                for name, c in self.by_label.items()
            ]
            yield Table(("label", "tasks", "A", "B", "A less B", "p"), rows)
        if self.familiarity:
            yield from self.familiarity.display(self.k)


@public
def compare(
    a: Submission,
    b: Submission,
    tasks: Task | Iterable[Task],
    *,
    k: int = 2,
    attempted: bool = False,
    labels: Labels | None = None,
    by: By | None = None,
) -> Comparison:
    """Compare the task scores of two runs or submissions. A task that one lacks counts as wrong.

    With `attempted`, only the tasks that both tried count. `labels` and `by` are those of
    `score`, and add a comparison for each label and each quartile.
    """
    tasks, k = as_tasks(tasks), bounded("k", k, 1, 2)
    one, other = (read_answers(side, tasks) for side in (a, b))
    answered = [task for task in tasks if task.has_answers]
    if not answered:
        raise RulevecError("not scored: the tasks hold no test answers")
    if attempted and not any(t.id in one.attempts and t.id in other.attempts for t in answered):
        raise RulevecError("the two share no task whose answers are known")
    found = paired(one, other, answered, k, attempted=attempted)
    both = one.attempts.keys() & other.attempts.keys()
    scored = [task for task in answered if task.id in both or not attempted]
    if labels is not None:
        warn_of_unmatched(labels, tasks.ids)
        groups = sorted(by_label(scored, labels).items(), key=lambda group: group[0])
        each = {name: paired(one, other, own, k, attempted=attempted) for name, own in groups}
        found = replace(found, by_label=each)
    if by is None:
        return found
    won = solved(one, scored, k), solved(other, scored, k)
    return replace(found, familiarity=compared_by_familiarity(scored, *won, values_of(by, scored)))


def paired(
    a: Answers, b: Answers, tasks: Sequence[Task], k: int = 2, *, attempted: bool = False
) -> Comparison:
    from scipy.special import bdtr  # slow to import, and scipy.stats is far slower

    tried = {task.id: (task.id in a.attempts) + (task.id in b.attempts) for task in tasks}
    scored = [task for task in tasks if tried[task.id] == 2 or not attempted]
    first, second = solved(a, scored, k), solved(b, scored, k)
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
        p_value=min(1.0, 2 * float(bdtr(min(len(only_a), len(only_b)), len(only_a + only_b), 0.5))),
        only_a=only_a,
        only_b=only_b,
        not_shared=tuple(id for id, count in tried.items() if count == 1),
        attempted=attempted,
        seen=tuple(task.id for task in scored if task in a.exposure or task in b.exposure),
        cut_short=tuple(task.id for task in scored if task.id in cut),
    )
