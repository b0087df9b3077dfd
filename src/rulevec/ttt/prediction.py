"""Answering a test input: many views of it, each read off the canvas, and a vote."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from rulevec.model.backbone import Backbone
from rulevec.model.canvas import Placement, longest_side
from rulevec.model.forward import batch_outputs, read_answers
from rulevec.model.samples import Sample, place
from rulevec.results.votes import Candidate, tally
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid, Shape
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import IDENTITY, Variant


@dataclass(frozen=True, kw_only=True)
class Voting:
    views: int
    max_scale: int
    """Views are placed as the last stage's pairs were."""
    seed: int = 0
    pools: bool = True
    """Whether the views of earlier stages vote too."""
    token_budget: int = 2048


def predict(
    backbone: Backbone,
    embeddings: Tensor,  # (variant, depth, width)
    variants: Sequence[Variant],
    demonstrations: Demonstrations,
    grid: Grid,
    voting: Voting,
) -> tuple[Candidate, ...]:
    canvas, budget = backbone.config.canvas, voting.token_budget
    room = estimate_room(demonstrations, grid.shape, longest_side(canvas))
    views = draw_views(variants, demonstrations, grid, room, voting, canvas)
    answers = read_views(backbone, embeddings, list(dict.fromkeys(views)), budget)
    # The room is only a guess. Where no border lies in it, look at the rest of the canvas too.
    wider = {view: _widen(view, canvas) for view, answer in answers.items() if answer is None}
    retried = read_views(backbone, embeddings, list(wider.values()), budget) if wider else {}
    answers |= {view: retried[widened] for view, widened in wider.items()}

    inverses = [variant.inverse() for variant in variants]
    return tally(
        (inverses[view.row].apply(answer[0]), answer[1])
        for view in views
        if (answer := answers[view]) is not None
    )


def draw_views(
    variants: Sequence[Variant],
    demonstrations: Demonstrations,
    grid: Grid,
    room: Shape,
    voting: Voting,
    canvas: int,
) -> list[Sample]:
    views = []
    for row, variant in enumerate(variants):
        source, target = variant.apply(grid), variant.apply(_blank(room))
        rng = stream(voting.seed, demonstrations.fingerprint, "views", row, grid.cells)
        for _ in range(voting.views):
            views.append(place(source, target, row, rng, canvas, voting.max_scale))
    return views


def apply(
    backbone: Backbone,
    embedding: Tensor,  # (width,)
    grid: Grid,
    voting: Voting,
) -> tuple[Candidate, ...]:
    """Answer without demonstrations. A first view, with all the room there is, gives the size."""
    rows = embedding[None, None]
    first = _widen(Sample(grid, grid, Placement(1, 1, 1), 0), backbone.config.canvas)
    seen = read_views(backbone, rows, [first], voting.token_budget)[first]
    sized = Demonstrations(((grid, seen[0] if seen else grid),))
    return predict(backbone, rows, [IDENTITY], sized, grid, voting)


def estimate_room(demonstrations: Demonstrations, shape: Shape, limit: int) -> Shape:
    """How large the answer to an input of `shape` may be, judging by the demonstrations alone.

    On each axis the output keeps a fixed ratio to the input, or a fixed size. If both or neither
    hold, there must be room for either.
    """

    def side(axis: int) -> int:
        sizes = {y.shape[axis] for _, y in demonstrations.pairs}
        ratios = {Fraction(y.shape[axis], x.shape[axis]) for x, y in demonstrations.pairs}
        guesses = [(len(sizes), max(sizes)), (len(ratios), math.ceil(max(ratios) * shape[axis]))]
        steady = [guess for count, guess in guesses if count == 1]
        return min(limit, max(steady or [guess for _, guess in guesses]))

    return side(0), side(1)


@torch.no_grad()
def read_views(
    backbone: Backbone, embeddings: Tensor, views: Sequence[Sample], token_budget: int
) -> dict[Sample, tuple[Grid, float] | None]:
    outputs = batch_outputs(backbone, embeddings, [views], token_budget)
    return {view: answer for each in outputs for view, answer in read_answers(*each, views)}


def _widen(view: Sample, canvas: int) -> Sample:
    """The same view with room for the largest answer whose border is still on the canvas."""
    scale, top, left = view.placement
    return view._replace(target=_blank(((canvas - 1 - top) // scale, (canvas - 1 - left) // scale)))


def _blank(shape: Shape) -> Grid:
    """Stands in for the unknown answer, to say which logits are wanted."""
    return Grid(np.zeros(shape, np.uint8))
