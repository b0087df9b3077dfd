"""The evidence of `explain`, the verdict that follows from it, and how both are shown."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from statistics import fmean
from typing import Any, Literal

from rulevec.display import Figure, Gallery, Heading, Part, Table, Text
from rulevec.display.notebook import Displayed
from rulevec.model.neighbours import Neighbour, smallest_pair
from rulevec.tasks.grid import Grid
from rulevec.tasks.sets import load_tasks

Verdict = Literal["known", "recognised", "unfamiliar"]

# Chosen on 18 generated tasks: moves outside a model's range, and move + colour.
_AGREEING = 0.92  # of the usual agreement
_LEAST_AGREEMENT = 0.5  # for when the usual agreement itself is low
_COMPOSED = 0.4

VERDICTS = {
    "known": Text("known rule: the frozen backbone carries it out", "green"),
    "recognised": Text(
        "recognised, but beyond the frozen backbone: try --method two-step", "yellow"
    ),
    "unfamiliar": Text("unfamiliar: neither carried out nor near known rules", "red"),
}


@dataclass(frozen=True, kw_only=True)
class Rival:
    """One answer to a test input, from an embedding that reproduces the demonstrations."""

    test: int
    input: Grid
    grid: Grid
    votes: int
    nearest: Neighbour
    """The known rule nearest to that embedding."""


@dataclass(frozen=True, kw_only=True)
class SuspectCell:
    row: int
    column: int
    given: int
    expected: int

    def __str__(self) -> str:
        return f"row {self.row}, column {self.column} is {self.given}, expected {self.expected}"


@dataclass(frozen=True, kw_only=True)
class Suspect:
    """A demonstration whose output differs in a few cells from what the others imply."""

    demonstration: int
    cells: tuple[SuspectCell, ...]

    def __str__(self) -> str:
        return f"train[{self.demonstration}].output: {' and '.join(map(str, self.cells))}"


@dataclass(frozen=True, kw_only=True)
class Explanation(Displayed):
    demonstrations: tuple[bool, ...]
    """For each, whether the frozen backbone reproduces it within two attempts."""
    held_out: tuple[bool, ...]
    """The same, with an embedding that was fitted without it. Empty if there is only one."""
    agreement: float
    """The mean similarity between the embeddings from different starts."""
    usual_agreement: float
    """The same for the nearest known rule, on these inputs."""
    nearest: Neighbour
    percentile: float
    """The percentage of known rules that have a nearer neighbour than this one has."""
    parts: dict[str, float]
    """The few known rules, with weights, whose mix comes nearest."""
    parts_similarity: float
    rivals: tuple[Rival, ...] = ()
    """For each test input that the demonstrations leave open, at least two answers."""
    suspects: tuple[Suspect, ...] = ()

    @property
    def ambiguous(self) -> bool:
        return bool(self.rivals)

    @property
    def verdict(self) -> Verdict:
        if fmean(self.demonstrations) > 0.5 and fmean(self.held_out or [True]) >= 0.5:
            return "known"
        agreed = self.agreement >= max(_LEAST_AGREEMENT, _AGREEING * self.usual_agreement)
        return "recognised" if agreed and self.parts_similarity >= _COMPOSED else "unfamiliar"

    def to_json(self) -> dict[str, Any]:
        rivals = [
            asdict(rival) | {"input": rival.input.tolist(), "grid": rival.grid.tolist()}
            for rival in self.rivals
        ]
        judged = {"verdict": self.verdict, "ambiguous": self.ambiguous}
        return judged | asdict(self) | {"rivals": rivals}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Explanation":
        def rival(input: Any, grid: Any, nearest: Any, **rest: int) -> Rival:
            return Rival(input=Grid(input), grid=Grid(grid), nearest=Neighbour(**nearest), **rest)

        def suspect(demonstration: int, cells: Any) -> Suspect:
            found = tuple(SuspectCell(**cell) for cell in cells)
            return Suspect(demonstration=demonstration, cells=found)

        typed: dict[str, Any] = {
            "demonstrations": tuple(data["demonstrations"]),
            "held_out": tuple(data["held_out"]),
            "nearest": Neighbour(**data["nearest"]),
            "rivals": tuple(rival(**each) for each in data["rivals"]),
            "suspects": tuple(suspect(**each) for each in data["suspects"]),
        }
        return cls(**{each.name: (data | typed)[each.name] for each in fields(cls)})

    def display(self, title: str = "") -> Iterator[Part]:
        def tally(rights: Sequence[bool]) -> str:
            return (
                f"{sum(rights)} of {len(rights)}" if rights else "not tried, as there is only one"
            )

        known, nearest = load_tasks("arc1/train"), self.nearest
        agreement = f"{self.agreement:.2f}; {self.usual_agreement:.2f} for a known rule"
        evidence = [
            ("demonstrations reproduced", tally(self.demonstrations)),
            ("predicted when left out", tally(self.held_out)),
            ("similarity between starts", agreement),
            ("nearest known rule", f"{nearest.id}, similarity {nearest.similarity:.2f}"),
            (
                "its distance",
                f"percentile {self.percentile:.0f} among known rules; 100 is farthest",
            ),
            ("similarity to the mix below", f"{self.parts_similarity:.2f}"),
            ("ambiguous", "yes, see the rivals below" if self.ambiguous else "no rival was found"),
            *(("suspect cells", str(suspect)) for suspect in self.suspects),
        ]
        parts = [
            Figure([f"{x:.2f} × {id}"], smallest_pair(id, known)) for id, x in self.parts.items()
        ]
        yield Heading(title, VERDICTS[self.verdict])
        yield from (Table(("evidence", ""), evidence), Gallery(parts, small=True))
        if self.rivals:
            yield Heading("Rivals: each of these rules fits all demonstrations")
        for rival in self.rivals:
            id, similarity = rival.nearest.id, rival.nearest.similarity
            caption = f"test {rival.test}, by a rule like {id} ({similarity:.2f})"
            answer = Figure([caption], [rival.input, rival.grid])
            yield Gallery([answer, Figure([id], smallest_pair(id, known))])
