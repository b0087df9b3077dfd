"""The evidence of `explain`, and the verdict that follows from it."""

from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, Literal

from rulevec.results.embeddings import Neighbour

Verdict = Literal["known", "recognised", "unfamiliar"]

# Chosen on 18 generated tasks: moves outside a model's range, and move + colour.
_AGREEING = 0.92  # of the usual agreement
_LEAST_AGREEMENT = 0.5  # for when the usual agreement itself is low
_COMPOSED = 0.4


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

    @property
    def verdict(self) -> Verdict:
        if fmean(self.demonstrations) > 0.5 and fmean(self.held_out or [True]) >= 0.5:
            return "known"
        agreed = self.agreement >= max(_LEAST_AGREEMENT, _AGREEING * self.usual_agreement)
        return "recognised" if agreed and self.parts_similarity >= _COMPOSED else "unfamiliar"

    def to_json(self) -> dict[str, Any]:
        return {"verdict": self.verdict, **asdict(self)}

    def _repr_html_(self) -> str:
        from rulevec.pictures import notebook

        return notebook.explanation(self)
