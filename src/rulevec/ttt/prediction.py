"""Drawing the views of a test input: place it on the canvas many times, and read each answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from rulevec.model.canvas import Placement, Sample, longest_side, place, read_answer
from rulevec.model.passes import Passes
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid, Shape
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import IDENTITY, Variant
from rulevec.ttt.records import StageRecord
from rulevec.ttt.settings import Settings
from rulevec.ttt.votes import View

Answer = tuple[Grid, float]
"""A grid with its log-probability."""

PLAIN_VIEW_EVERY = 4  # under test-time augmentation, every fourth view stays unchanged
RIVALS_SHARE = 3 / 8


@dataclass(frozen=True, kw_only=True)
class Voting:
    """The settings that prediction needs."""

    views: int
    max_scale: int
    """The largest scale factor of a view. It is that of the last stage's pairs."""
    turned_views: int = 0
    seed: int = 0
    pools: bool = True
    """Whether the views of earlier stages vote too."""
    token_budget: int = 2048

    @classmethod
    def of(cls, settings: Settings) -> "Voting":
        return cls(
            views=settings.views,
            max_scale=settings.embed_scale,
            turned_views=settings.turned_views,
            seed=settings.seed,
            pools=settings.voters == "both",
            token_budget=settings.token_budget,
        )


@dataclass(frozen=True, eq=False)
class Solver:
    """A backbone with one task's embeddings. It uses the demonstrations only for their sizes."""

    passes: Passes
    embeddings: Tensor  # (variant, depth, width)
    variants: Sequence[Variant]
    demonstrations: Demonstrations
    voting: Voting

    def answer(self, grid: Grid, stage: str = "") -> list[View]:
        """Read the answer of each view. A view that draws no border has none."""
        views = self.views(grid, self._room_for(grid.shape))
        answers = self._read(list(dict.fromkeys(views)))
        # The room is only a guess. Where no border lies in it, look at the rest of the canvas too.
        wider = {view: self._widened(view) for view, answer in answers.items() if answer is None}
        retried = self._read(list(wider.values())) if wider else {}
        answers |= {view: retried[widened] for view, widened in wider.items()}

        inverses = [variant.inverse() for variant in self.variants]
        return [
            View(inverses[view.row].apply(answer[0]), answer[1], stage)
            for view in views
            if (answer := answers[view]) is not None
        ]

    def answer_unshown(self, grid: Grid) -> list[View]:
        """Answer without demonstrations. A first view on the whole canvas gives the size."""
        first = self._widened(Sample(grid, grid, Placement(1, 1, 1), 0))
        seen = self._read([first])[first]
        sized = Demonstrations(((grid, seen[0] if seen else grid),))
        return replace(self, demonstrations=sized).answer(grid)

    def augmented(self, stage: StageRecord, grid: Grid) -> "Solver":
        """Test-time augmentation: turn and recolour each view as the stage's pairs were.

        Each view becomes a variant of its own, with the embedding of the one that it comes from.
        """
        rng = stream(self.voting.seed, self.demonstrations.fingerprint, stage.name, grid.cells)
        rows, variants = [], []
        for number in range(stage.turned_views):
            repeat, row = divmod(number, len(self.variants))
            is_plain = not stage.kept or repeat % PLAIN_VIEW_EVERY == 0
            rows.append(self.embeddings[row])
            variants.append(
                self.variants[row].then(IDENTITY if is_plain else stage.kept[row].draw(rng))
            )
        once = replace(self.voting, views=1)
        return replace(self, embeddings=torch.stack(rows), variants=variants, voting=once)

    def shared_with(self, rival: Tensor | None) -> list["Solver"]:
        """Give a rival fewer than half of the views, so that its answer can come second."""
        theirs = int(RIVALS_SHARE * self.voting.views)
        if rival is None or not theirs:
            return [self]
        own = replace(self, voting=replace(self.voting, views=self.voting.views - theirs))
        return [own, replace(self, embeddings=rival, voting=replace(self.voting, views=theirs))]

    def views(self, grid: Grid, room: Shape) -> list[Sample]:
        """Place each variant of `grid` several times, with `room` for an answer."""
        voting, views = self.voting, []
        for row, variant in enumerate(self.variants):
            x, y = variant.apply(grid), variant.apply(_blank(room))
            rng = stream(voting.seed, self.demonstrations.fingerprint, "views", row, grid.cells)
            for _ in range(voting.views):
                views.append(place(x, y, row, rng, self.passes.canvas, voting.max_scale))
        return views

    @torch.no_grad()
    def _read(self, views: Sequence[Sample]) -> dict[Sample, Answer | None]:
        drawn = self.passes.logits(self.embeddings, views)
        return {view: read_answer(logits, view.placement) for view, logits in drawn}

    def _room_for(self, shape: Shape) -> Shape:
        """Estimate from the demonstrations how large the answer to an input of `shape` may be.

        On each axis the output keeps a fixed ratio to the input, or a fixed size. If both or
        neither hold, there must be room for either.
        """
        pairs, limit = self.demonstrations.pairs, longest_side(self.passes.canvas)

        def side(axis: int) -> int:
            sizes = {y.shape[axis] for _, y in pairs}
            ratios = {Fraction(y.shape[axis], x.shape[axis]) for x, y in pairs}
            by_ratio = math.ceil(max(ratios) * shape[axis])
            guesses = [(len(sizes), max(sizes)), (len(ratios), by_ratio)]
            steady = [guess for count, guess in guesses if count == 1]
            return min(limit, max(steady or [guess for _, guess in guesses]))

        return side(0), side(1)

    def _widened(self, view: Sample) -> Sample:
        """Give the view room for the largest answer whose border is still on the canvas."""
        (scale, top, left), last = view.placement, self.passes.canvas - 1
        return view._replace(target=_blank(((last - top) // scale, (last - left) // scale)))


def _blank(shape: Shape) -> Grid:
    """Make a stand-in for the unknown answer, whose size says which logits are needed."""
    return Grid(np.zeros(shape, np.uint8))
