"""Every vector that a model was trained with, in one table, to propose rules from a fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulevec.model.embeddings import Vectors, unit
from rulevec.tasks.variants import Variant


@dataclass(frozen=True, eq=False)
class KnownRows:
    """The rows of the training tasks and of their variants. A task's first row is its own."""

    ids: list[str]
    variants: list[Variant]
    vectors: Vectors  # (row, width)
    centre: Vectors

    def cosines(self, vector: Vectors) -> Vectors:  # (row,)
        cosines: Vectors = self._directions @ unit(vector - self.centre)
        return cosines

    def by_rule(self, vector: Vectors) -> dict[str, list[int]]:
        """List each rule's rows. Rules and rows are in the order of their cosine to `vector`."""
        rows: dict[str, list[int]] = {}
        for row in np.argsort(-self.cosines(vector), kind="stable").tolist():
            rows.setdefault(self.ids[row], []).append(row)
        return rows

    @cached_property
    def _directions(self) -> Vectors:
        return unit(self.vectors - self.centre)
