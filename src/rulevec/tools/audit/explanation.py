"""The evidence of `explain` with its verdict, and how both are stored and shown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from rulevec.display import Figure, Gallery, Heading, Part, Table, Text
from rulevec.display.notebook import Displayed
from rulevec.family.search import Description
from rulevec.model.embeddings import Embedding
from rulevec.model.neighbours import Neighbour, smallest_pair
from rulevec.runner.results import Result
from rulevec.storage.codec import encode
from rulevec.tasks.grid import Grid
from rulevec.tasks.overlap import differing_cells
from rulevec.tasks.sets import load_tasks
from rulevec.tasks.task import Pair, Task
from rulevec.tools.audit.answers import Expected
from rulevec.tools.audit.checks import STATUSES, Check, check, findings_display
from rulevec.tools.audit.rivals import Rival
from rulevec.tools.audit.suspects import Suspect

Verdict = Literal["known", "recognised", "unfamiliar"]

FITTED_CHECKS = ("ambiguous", "suspect cells", "swapped")

# The screen uses other words than the files, because "known" sounds like "published".
VERDICTS = {
    "known": Text("carried out", "green"),
    "recognised": Text("partly found", "yellow"),
    "unfamiliar": Text("not found", "red"),
}
MEANINGS = {
    "known": "the frozen backbone gets most demonstrations right, even unseen",
    "recognised": "fits explain unseen demonstrations beyond chance, but not fully",
    "unfamiliar": "no fit is shown to explain an unseen demonstration",
}


@dataclass(frozen=True, kw_only=True)
class Explanation(Displayed):
    """How far a task's rule was found, the evidence for that, and what the checks found."""

    verdict: Verdict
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
    percentile: float
    """The percentage of known rules that have a nearer neighbour than this one has."""
    parts: dict[str, float]
    """The few known rules, with weights, whose mix comes nearest."""
    parts_similarity: float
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
        return dict(encode(own | {"ambiguous": self.ambiguous, "checks": self.checks}))

    def display(self) -> Iterator[Part]:
        known, (words, style) = load_tasks("arc1/train"), VERDICTS[self.verdict]
        title = self.task.id if self.task else ""
        yield Heading(title, Text(f"rule {words}: {MEANINGS[self.verdict]}", style))
        yield from Description(self.words, self.other_words).display()
        if self.task:
            yield from self._pictures(self.task)
        yield Table(("evidence", ""), list(self._evidence()))
        parts = [
            Figure([f"{x:.2f} × {id}"], smallest_pair(id, known)) for id, x in self.parts.items()
        ]
        yield Gallery(parts, small=True)
        yield Table(("check", ""), [(name, STATUSES[c.status]) for name, c in self.checks.items()])
        yield from findings_display(self.checks)
        if self.rivals:
            yield Heading("Rivals: each of these rules fits all demonstrations")
        for rival in self.rivals:
            id = rival.nearest.id
            answer = Figure([f"test {rival.test}, by a rule like {id}"], [rival.input, rival.grid])
            yield Gallery([answer, Figure([id], smallest_pair(id, known))])

    def _pictures(self, task: Task) -> Iterator[Part]:
        for n, grid in self.outputs.items():
            yield Gallery([Figure([f"train {n}"], task.train[n].grids), _fits(grid, task.train[n])])
        for n, answer in self.answers.items():
            yield Gallery(
                [Figure([f"test {n}, and the fit's answer"], [task.test[n].input, answer.grid])]
            )

    def _evidence(self) -> Iterator[tuple[str, str]]:
        def tally(rights: Sequence[bool]) -> str:
            return (
                f"{sum(rights)} of {len(rights)}" if rights else "not tried, as there is only one"
            )

        yield "demonstrations reproduced", tally(self.demonstrations)
        yield "predicted when left out", tally(self.held_out)
        if self.margin is not None:
            share = f"{self.explained:.0%} of what there is to explain"
            yield "margin over no rule", f"{self.margin:.1f} bits, {share}"
            yield "cosine between the fits", f"{self.agreement:.2f}"
        yield "nearest training task", ", ".join([self.nearest.id, *self.nearest.facts()])
        yield "its distance", f"percentile {self.percentile:.0f} among those; 100 is farthest"
        yield "cosine to the mix below", f"{self.parts_similarity:.2f}"


def _fits(grid: Grid, pair: Pair) -> Figure:
    if pair.output is None or grid.shape != pair.output.shape:
        return Figure([Text("the fit: wrong size", "red")], [grid])
    wrong = set(differing_cells(grid, pair.output))
    caption = Text(f"the fit: {len(wrong)} wrong, marked", "red")
    return Figure([caption if wrong else Text("the fit: right", "green")], [grid], marks=wrong)


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding(Result):
    """What an audit stores for a task: its explanation, and its embedding."""

    explanation: Explanation
