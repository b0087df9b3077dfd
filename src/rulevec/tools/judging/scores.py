"""The three meanings of pass@k, each with a 95% interval."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any

from rulevec.arguments import public
from rulevec.display import Part, Table, Text
from rulevec.display.notebook import Displayed
from rulevec.errors import RulevecError, some
from rulevec.runner.results import marks
from rulevec.runner.shortfall import cut_short, not_reached, shortfall_notes
from rulevec.tasks.labels import warn_of_unmatched
from rulevec.tasks.task import Labels, Task, as_tasks, names_in
from rulevec.tools.judging.answers import Answers, Submission, answers_of, read_answers
from rulevec.tools.judging.by_familiarity import By, ByFamiliarity, by_familiarity, values_of
from rulevec.tools.judging.estimates import Estimate, wilson

UNLABELLED = "(no label)"


@dataclass(frozen=True, kw_only=True)
class PassAtK:
    task: Estimate
    """Tasks with every test input right: the paper's score, and the headline."""
    fractional: Estimate
    """A task's share of test inputs right, averaged over tasks: VARC's score."""
    pair: Estimate
    """The share of all test inputs."""


@dataclass(frozen=True, kw_only=True)
class Scores(Displayed):
    pass_at_1: PassAtK
    pass_at_2: PassAtK
    tasks: int
    """How many were scored, the missing ones included."""
    missing: tuple[str, ...]
    """Tasks that failed or were left out. They count as wrong."""
    not_scored: tuple[str, ...]
    """Tasks whose answers are unknown."""
    seen: tuple[str, ...] = ()
    """Scored tasks that the model was trained on, as far as the run records."""
    cut_short: tuple[str, ...] = ()
    """Scored tasks of a run for which a time limit left out steps."""
    not_reached: tuple[str, ...] = ()
    """Scored tasks that a run was given but did not get to. They are among the missing ones."""
    not_attempted: tuple[str, ...] | None = None
    """With `attempted`, the tasks that do not count because they were never tried."""
    by_label: dict[str, "Scores"] = field(default_factory=dict, hash=False)
    familiarity: ByFamiliarity | None = None
    """pass@2 in each quartile of familiarity, if that was asked for."""

    def to_json(self) -> dict[str, Any]:
        passes = {"pass@1": asdict(self.pass_at_1), "pass@2": asdict(self.pass_at_2)}
        asked: dict[str, Any] = {}
        if self.not_attempted is not None:
            asked["not_attempted"] = list(self.not_attempted)
        if self.by_label:
            asked["labels"] = {name: scores.to_json() for name, scores in self.by_label.items()}
        if self.familiarity:
            asked["familiarity"] = self.familiarity.to_json()
        return {
            **{k: {name: e["value"] for name, e in p.items()} for k, p in passes.items()},
            "intervals": {
                k: {name: [e["low"], e["high"]] for name, e in p.items()} for k, p in passes.items()
            },
            "tasks": self.tasks,
            "missing": list(self.missing),
            "not_scored": list(self.not_scored),
            "seen": list(self.seen),
            "cut_short": list(self.cut_short),
            "not_reached": list(self.not_reached),
            **asked,
        }

    def display(self) -> Iterator[Part]:
        passes = {"pass@1": self.pass_at_1, "pass@2": self.pass_at_2}
        rows = [[name, *map(str, (k.task, k.fractional, k.pair))] for name, k in passes.items()]
        notes = [f"Tasks scored: {self.tasks}, with 95% intervals."]
        if self.not_attempted is not None:
            notes.append(f"Only attempted tasks count; left out: {len(self.not_attempted)}.")
        if self.missing:
            notes.append(f"Missing or failed, and counted as wrong: {len(self.missing)}.")
        if self.not_scored:
            notes.append(f"Not scored, for lack of answers: {len(self.not_scored)}.")
        yield Table(("", "task", "fractional", "pair"), rows)
        yield from (Text(" ".join(notes), "dim"), *seen_note(self.seen))
        yield from shortfall_notes(self.cut_short, self.not_reached)
        if self.by_label:
            each = self.by_label.items()
            rows = [[n, *map(str, (s.tasks, s.pass_at_1.task, s.pass_at_2.task))] for n, s in each]
            yield Table(("label", "tasks", "pass@1", "pass@2"), rows)
        if self.familiarity:
            yield from self.familiarity.display()


@public
def score(
    submission: Submission,
    tasks: Task | Iterable[Task],
    *,
    attempted: bool = False,
    labels: Labels | None = None,
    stage: str | None = None,
    by: By | None = None,
) -> Scores:
    """Score a run or a submission, given as an object or a path, on all of `tasks`.

    With `attempted`, only the tasks that it tried count. With `labels`, the tasks of each label are
    also scored on their own, in `by_label`. With `stage`, a run is scored by the votes that it
    had after that stage, such as `embedding`.

    `by="familiarity"` adds the score in each quartile of the tasks' familiarity to the default
    model. For another model, pass what `familiarity` returns, or any values from 0 to 1 by id.
    """
    tasks = as_tasks(tasks)
    if not any(task.has_answers for task in tasks):
        raise RulevecError("not scored: the tasks hold no test answers")
    answers = read_answers(submission, tasks)
    if stage is not None:
        if answers.run is None:
            raise RulevecError("a submission does not keep its stages; give the run's folder")
        answers = answers_of(answers.run.ranked(stage=stage))
    untried = {t.id for t in tasks if attempted and t.has_answers and t.id not in answers.attempts}
    scored = [task for task in tasks if task.has_answers and task.id not in untried]
    if not scored:
        raise RulevecError("not scored: it tried none of the tasks")
    warn_of_unmatched(labels or {}, tasks.ids)
    groups = {} if labels is None else by_label(scored, labels)
    won = solved(answers, scored, 2)
    return replace(
        scores_of(scored, answers),
        familiarity=None if by is None else by_familiarity(scored, won, values_of(by, scored)),
        not_scored=tuple(task.id for task in tasks if not task.has_answers),
        not_attempted=tuple(id for id in tasks.ids if id in untried) if attempted else None,
        by_label={name: scores_of(groups[name], answers) for name in sorted(groups)},
    )


def solved(answers: Answers, tasks: Sequence[Task], k: int) -> list[bool]:
    return [all(marks(task, answers.attempts.get(task.id, []), k)) for task in tasks]


def scores_of(tasks: Sequence[Task], answers: Answers) -> Scores:
    attempts = answers.attempts
    first, second = ([marks(t, attempts.get(t.id, []), k) for t in tasks] for k in (1, 2))
    cut, unreached = cut_short(answers.run), not_reached(answers.run)
    return Scores(
        pass_at_1=_pass_at_k(first),
        pass_at_2=_pass_at_k(second),
        tasks=len(tasks),
        missing=tuple(task.id for task in tasks if not attempts.get(task.id)),
        not_scored=(),
        seen=tuple(task.id for task in tasks if task in answers.exposure),
        cut_short=tuple(task.id for task in tasks if task.id in cut),
        not_reached=tuple(task.id for task in tasks if task.id in unreached),
    )


def _pass_at_k(marks: Sequence[Sequence[bool]]) -> PassAtK:
    # A task's test inputs tend to succeed together, so they are not independent trials. Counting
    # them as if they always did (Kish's effective size) errs on the wide side.
    pairs = sum(map(len, marks))
    effective = pairs**2 / sum(len(task) ** 2 for task in marks)
    return PassAtK(
        task=wilson(fmean(map(all, marks)), len(marks)),
        fractional=wilson(fmean(map(fmean, marks)), len(marks)),
        pair=wilson(sum(map(sum, marks)) / pairs, effective),
    )


def by_label(tasks: Iterable[Task], labels: Labels) -> dict[str, list[Task]]:
    groups = defaultdict(list)
    for task in tasks:
        for name in names_in(labels.get(task.id, UNLABELLED)):
            groups[name].append(task)
    return groups


def seen_note(ids: Sequence[str]) -> list[Text]:
    if not ids:
        return []
    return [Text(f"The model was trained on {len(ids)} of these: {some(ids)}", "yellow")]
