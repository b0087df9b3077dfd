"""The evidence of `explain`, and the verdict that follows from it."""

from dataclasses import asdict, dataclass, fields
from statistics import fmean
from typing import Any, Literal

from rulevec.results.embeddings import Neighbour
from rulevec.tasks.grid import Grid

Verdict = Literal["known", "recognised", "unfamiliar"]

# Chosen on 18 generated tasks: moves outside a model's range, and move + colour.
_AGREEING = 0.92  # of the usual agreement
_LEAST_AGREEMENT = 0.5  # for when the usual agreement itself is low
_COMPOSED = 0.4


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
class Explanation:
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

    def _repr_html_(self) -> str:
        from rulevec.pictures import notebook

        return notebook.explanation(self)
