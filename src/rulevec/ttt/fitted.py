"""A task's embeddings together with the backbone that carries them out."""

import math
from dataclasses import dataclass, field

from numpy.typing import ArrayLike
from torch import Tensor

from rulevec.config.settings import Settings
from rulevec.errors import RulevecError
from rulevec.model.backbone import Backbone
from rulevec.model.canvas import longest_side
from rulevec.model.model import Model
from rulevec.results.confidence import rate
from rulevec.results.embeddings import Embedding
from rulevec.results.votes import Candidate, pool
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import Variant
from rulevec.ttt import prediction


@dataclass(frozen=True, kw_only=True, eq=False)
class Fitted:
    """A model adapted to one task."""

    model: Model
    settings: Settings
    demonstrations: Demonstrations = field(repr=False)
    variants: list[Variant] = field(repr=False)
    vectors: Tensor = field(repr=False)  # (variant, depth, width)
    backbone: Backbone = field(repr=False)
    """The model's own, or this task's copy once a stage has trained it."""
    losses: dict[str, list[float]] = field(repr=False)
    """The loss at each step, by the name of the stage."""
    tried: Tensor | None = field(default=None, repr=False)  # (start, width)
    """Where each start of the identity variant ended, in an embedding stage."""
    earlier: "Fitted | None" = field(default=None, repr=False)
    """The fit before the backbone stage, which can spoil an answer that was right."""
    _answers: dict[Grid, tuple[Candidate, ...]] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def embedding(self) -> Embedding:
        """The identity variant's: a turned or recoloured task may have another rule."""
        return Embedding(
            vector=self.vectors[0, -1].cpu().numpy().copy(),
            backbone=self.model.embeddings.backbone,
            method=self.settings.method,
        )

    def predict(self, grid: Grid | ArrayLike) -> tuple[Candidate, ...]:
        """Every distinct answer to `grid`, best first. Empty if no view drew a border."""
        grid = Grid(grid)
        check_fits(grid, "the input", self.model)
        if grid not in self._answers:
            settings, frozen = self.settings, self.backbone is self.model.backbone
            # Views are placed as the last stage's pairs were.
            scale = settings.embed_scale if frozen else settings.backbone_scale
            ranked = prediction.predict(
                self.backbone,
                self.vectors,
                self.variants,
                self.demonstrations,
                grid,
                settings,
                scale,
            )
            ranked = rate(ranked, self.losses, len(self.variants) * settings.views)
            if self.earlier and settings.voters == "both":
                ranked = pool(self.earlier.predict(grid), ranked)
            self._answers[grid] = ranked
        return self._answers[grid]

    def check_finite(self) -> None:
        losses = [loss for curve in self.losses.values() for loss in curve]
        if not (all(map(math.isfinite, losses)) and self.vectors.isfinite().all()):
            raise RulevecError("fitting diverged (the loss is not a number); lower the rate")


def check_fits(grid: Grid, place: str, model: Model) -> None:
    canvas = model.backbone.shape.canvas
    limit = longest_side(canvas)
    if max(grid.shape) > limit:
        raise RulevecError(
            f"{place} is {grid.shape[0]}×{grid.shape[1]}, but this model's canvas of {canvas} "
            f"holds at most {limit}×{limit}; use a model with a larger canvas"
        )
