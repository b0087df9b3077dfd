"""The evidence of `explain` with its verdict, and how both are stored and shown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

from rulevec.display import Figure, Gallery, Heading, Part, Table, Text
from rulevec.display.notebook import Displayed
from rulevec.family.search import Description
from rulevec.model.embeddings import Embedding
from rulevec.model.neighbours import Match, Neighbour, smallest_pair
from rulevec.storage import upgrade
from rulevec.storage.codec import encode
from rulevec.storage.formats import Content
from rulevec.tasks.grid import Grid
from rulevec.tasks.overlap import differing_cells
from rulevec.tasks.sets import load_tasks
from rulevec.tasks.task import Pair, Task
from rulevec.tools.audit.answers import Expected
from rulevec.tools.audit.checks import STATUSES, Check, check, findings_display
from rulevec.tools.audit.rivals import Rival
from rulevec.tools.audit.suspects import Suspect
from rulevec.tools.similar.library import Surveyed

Verdict = Literal["known", "composed", "reachable", "recognised", "unfamiliar"]

FITTED_CHECKS = ("ambiguous", "suspect cells", "swapped")

VERDICTS: dict[Verdict, Text] = {  # the most familiar first
    "known": Text("known", "green"),
    "composed": Text("composed", "green"),
    "reachable": Text("reachable", "green"),
    "recognised": Text("recognised", "yellow"),
    "unfamiliar": Text("unfamiliar", "red"),
}
MEANINGS: dict[Verdict, str] = {
    "known": "a rule that the model was trained on reproduces the demonstrations",
    "composed": "two known rules reproduce the demonstrations, one after the other",
    "reachable": "a fitted embedding gets most demonstrations right, even unseen",
    "recognised": "a fit or a known rule explains at least half of the unseen outputs",
    "unfamiliar": "neither a known rule nor a fit explains much of an unseen output",
}
_OF_EARLIER_FINDINGS = ("percentile", "parts", "parts_similarity")


def offered(neighbour: Neighbour, verdict: Verdict | None) -> Neighbour:
    """No rule is related to an unfamiliar task, whose embedding is near another only by chance."""
    is_doubted = verdict == "unfamiliar" and neighbour.relation == "related"
    return replace(neighbour, relation="distant") if is_doubted else neighbour


@dataclass(frozen=True, kw_only=True)
class Explanation(Displayed):
    """How far a task's rule was found, the evidence for that, and what the checks found."""

    verdict: Verdict
    familiarity: float | None = None
    """From 0 to 1, how far the model's rules explain the task. An older finding has none."""
    model: str | None = None
    """The name of that model."""
    rules: tuple[Match, ...] = ()
    """The known rule, or the two in their order. Any other verdict may name one that comes near."""
    steps: dict[int, tuple[Grid, ...]] = field(default_factory=dict)
    """The grid after each of those rules, for each demonstration by its number."""
    words: str | None = None
    """The rule as a sentence, if one was found whose program reproduces every demonstration."""
    other_words: str | None = None
    """A longer sentence that does so too, but gives another answer to a test input."""
    demonstrations: tuple[bool, ...]
    """For each demonstration, whether the frozen backbone reproduces it within two attempts."""
    held_out: tuple[bool, ...]
    """The same, with an embedding that was fitted without it. Empty if there is only one."""
    margin: float | None = None
    """The bits that those embeddings save on the left-out outputs, over guesses with no rule."""
    explained: float | None = None
    """The margin as a share of what the outputs cost with no rule."""
    agreement: float
    """The mean cosine between all these embeddings."""
    usual_agreement: float | None = None
    """The agreement for the nearest known rule. Only findings stored by version 0.2 have it."""
    nearest: Neighbour
    percentile: float | None = None
    parts: dict[str, float] | None = None
    parts_similarity: float | None = None
    """Only findings stored by version 0.3 and earlier have these three."""
    outputs: dict[int, Grid] = field(default_factory=dict)
    """What the frozen backbone makes of each demonstration's input, by its number."""
    answers: dict[int, Expected] = field(default_factory=dict)
    """What it makes of each test input, by its number."""
    rivals: tuple[Rival, ...] = ()
    """For each test input that the demonstrations leave open, at least two answers."""
    suspects: tuple[Suspect, ...] = ()
    swapped: tuple[int, ...] = ()
    """The demonstrations whose input and output seem to have changed places."""
    checked: tuple[str, ...] = ()
    """The names of the checks that pass if they found nothing. The others are unchecked."""
    task: Task | None = field(default=None, compare=False, repr=False)
    embedding: Embedding | None = field(default=None, compare=False, repr=False)
    """The fitted embedding. JSON leaves out both this and the task."""

    @property
    def ambiguous(self) -> bool:
        return bool(self.rivals)

    @property
    def named(self) -> list[str]:
        """The verdict's rules, and the nearest training task unless that is distant."""
        nearest = [] if self.nearest.relation == "distant" else [self.nearest.id]
        return list(dict.fromkeys([*(each.rule for each in self.rules), *nearest]))

    @property
    def checks(self) -> dict[str, Check]:
        counts = Counter(rival.test for rival in self.rivals).items()
        details: dict[str, Sequence[object]] = {
            "ambiguous": [
                f"test[{n}] has {k} answers that fit the demonstrations" for n, k in counts
            ],
            "suspect cells": self.suspects,
            "swapped": [f"train[{n}] runs from its output to its input" for n in self.swapped],
        }
        return {
            name: check(name, found, was_made=name in self.checked)
            for name, found in details.items()
        }

    def to_json(self) -> dict[str, Any]:
        own = {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        own = {k: x for k, x in own.items() if k not in _OF_EARLIER_FINDINGS or x is not None}
        return dict(encode(own | {"ambiguous": self.ambiguous, "checks": self.checks}))

    def display(self) -> Iterator[Part]:
        verdict, style = VERDICTS[self.verdict]
        title = self.task.id if self.task else ""
        yield Heading(title, Text(f"{verdict}: {MEANINGS[self.verdict]}", style))
        if self.task:
            yield from self._pictures(self.task)
        yield from Description(self.words, self.other_words).display()
        yield Table(("evidence", ""), list(self._evidence()))
        if drawn := [Figure([id], grids) for id in self.named if (grids := _picture_of(id))]:
            yield Gallery(drawn, small=True)
        yield Table(("check", ""), [(name, STATUSES[c.status]) for name, c in self.checks.items()])
        yield from findings_display(self.checks)
        if self.rivals:
            yield Heading("Rivals: each of these rules fits all demonstrations")
        for rival in self.rivals:
            id = rival.nearest.id
            answer = Figure([f"test {rival.test}, by a rule like {id}"], [rival.input, rival.grid])
            yield Gallery([answer, Figure([id], _picture_of(id))])

    def _pictures(self, task: Task) -> Iterator[Part]:
        """Draw each demonstration beside what the verdict's rules, or else the fit, make of it."""
        shows_rules = self.verdict in ("known", "composed")
        for n, pair in enumerate(task.train):
            figures = [Figure([f"train {n}"], pair.grids)]
            if n in self.steps and (shows_rules or self.verdict == "recognised"):
                *between, last = self.steps[n]
                figures += [Figure(["the first rule"], [grid]) for grid in between]
                figures.append(_judged("the second" if between else "the rule", last, pair))
            if n in self.outputs and not shows_rules:
                figures.append(_judged("the fit", self.outputs[n], pair))
            if figures[1:]:
                yield Gallery(figures)
        for n, answer in self.answers.items():
            yield Gallery(
                [Figure([f"test {n}, and the fit's answer"], [task.test[n].input, answer.grid])]
            )

    def _evidence(self) -> Iterator[tuple[str, str]]:
        def tally(rights: Sequence[bool]) -> str:
            return (
                f"{sum(rights)} of {len(rights)}" if rights else "not tried, as there is only one"
            )

        if self.familiarity is not None:
            yield f"familiarity to {self.model}", f"{self.familiarity:.2f}"
        if self.rules:
            rules = ", then ".join(map(str, self.rules))
            yield "known rule", f"{rules}; explains {self.rules[-1].explains:.0%}"
        yield "reproduced by the fit", tally(self.demonstrations)
        yield "predicted when left out", tally(self.held_out)
        if self.margin is not None:
            share = f"{self.explained:.0%} of what there is to explain"
            yield "margin over no rule", f"{self.margin:.1f} bits, {share}"
            yield "cosine between the fits", f"{self.agreement:.2f}"
        if self.verdict != "unfamiliar" or self.nearest.relation == "copy":
            facts = replace(self.nearest, explains=None, disguise=None).facts()
            yield "nearest training task", ", ".join([self.nearest.id, *facts])


def _picture_of(id: str) -> list[Grid]:
    """A demonstration of a training task, if it is a public one."""
    sets = (smallest_pair(id, load_tasks(name)) for name in ("arc1/train", "arc2/train"))
    return next(filter(None, sets), [])


def _judged(name: str, grid: Grid, pair: Pair) -> Figure:
    if pair.output is None or grid.shape != pair.output.shape:
        return Figure([Text(f"{name}: wrong size", "red")], [grid])
    wrong = set(differing_cells(grid, pair.output))
    caption = Text(f"{name}: {len(wrong)} wrong, marked", "red")
    return Figure([caption if wrong else Text(f"{name}: right", "green")], [grid], marks=wrong)


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding(Surveyed):
    """What an audit stores for a task: its explanation, and its embedding."""

    explanation: Explanation

    @classmethod
    def from_json(cls, task: Task, data: Content) -> Self:
        return super().from_json(task, upgrade.finding(data))
