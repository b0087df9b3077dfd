"""Answering a test input: many views of it, each read off the canvas, and a vote."""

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
from rulevec.tasks.variants import Variant
from rulevec.ttt.settings import Settings
from rulevec.ttt.votes import Candidate, tally

Answer = tuple[Grid, float]
"""A grid with its log-probability."""


@dataclass(frozen=True, kw_only=True)
class Voting:
    views: int
    max_scale: int
    """Views are placed as the last stage's pairs were."""
    seed: int = 0
    pools: bool = True
    """Whether the views of earlier stages vote too."""
    token_budget: int = 2048

    @classmethod
    def of(cls, settings: Settings) -> "Voting":
        return cls(
            views=settings.views,
            max_scale=settings.embed_scale,
            seed=settings.seed,
            pools=settings.voters == "both",
            token_budget=settings.token_budget,
        )


@dataclass(frozen=True, eq=False)
class Solver:
    """A backbone under one task's embeddings. Of the demonstrations it needs only the sizes."""

    passes: Passes
    embeddings: Tensor  # (variant, depth, width)
    variants: Sequence[Variant]
    demonstrations: Demonstrations
    voting: Voting

    def vote(self, grid: Grid) -> tuple[Candidate, ...]:
        views = self.views(grid, self._room_for(grid.shape))
        answers = self._read(list(dict.fromkeys(views)))
        # The room is only a guess. Where no border lies in it, look at the rest of the canvas too.
        wider = {view: self._widened(view) for view, answer in answers.items() if answer is None}
        retried = self._read(list(wider.values())) if wider else {}
        answers |= {view: retried[widened] for view, widened in wider.items()}

        inverses = [variant.inverse() for variant in self.variants]
        return tally(
            (inverses[view.row].apply(answer[0]), answer[1])
            for view in views
            if (answer := answers[view]) is not None
        )

    def vote_unshown(self, grid: Grid) -> tuple[Candidate, ...]:
        """Without demonstrations. A first view, with all the room there is, gives the size."""
        first = self._widened(Sample(grid, grid, Placement(1, 1, 1), 0))
        seen = self._read([first])[first]
        sized = Demonstrations(((grid, seen[0] if seen else grid),))
        return replace(self, demonstrations=sized).vote(grid)

    def views(self, grid: Grid, room: Shape) -> list[Sample]:
        """Each variant of `grid` at several placements, with `room` for an answer."""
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
        """How large the answer to an input of `shape` may be, judging by the demonstrations alone.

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
        """The same view with room for the largest answer whose border is still on the canvas."""
        (scale, top, left), last = view.placement, self.passes.canvas - 1
        return view._replace(target=_blank(((last - top) // scale, (last - left) // scale)))


def _blank(shape: Shape) -> Grid:
    """Stands in for the unknown answer, to say which logits are wanted."""
    return Grid(np.zeros(shape, np.uint8))
