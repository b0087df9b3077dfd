"""Answering a test input: many views of it, each read off the canvas, and a vote."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from rulevec.config.settings import Settings
from rulevec.model.backbone import Backbone
from rulevec.model.batches import Sample, forward, passes
from rulevec.model.canvas import Placement, draw_placement, longest_side, read_answer
from rulevec.results.votes import Candidate, tally
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid, Shape
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import Variant


def predict(
    backbone: Backbone,
    embeddings: Tensor,  # (variant, depth, width)
    variants: Sequence[Variant],
    demonstrations: Demonstrations,
    grid: Grid,
    settings: Settings,
    max_scale: int,
) -> tuple[Candidate, ...]:
    canvas = backbone.shape.canvas
    room = _blank(estimate_room(demonstrations, grid.shape, longest_side(canvas)))
    views = []
    for row, variant in enumerate(variants):
        source, target = variant.apply(grid), variant.apply(room)
        rng = stream(settings.seed, demonstrations.fingerprint, "views", row, grid.cells)
        for _ in range(settings.views):
            placement = draw_placement(rng, (source.shape, target.shape), canvas, max_scale)
            views.append(Sample(source, target, placement, row))

    answers = read_views(backbone, embeddings, list(dict.fromkeys(views)), settings.token_budget)
    # The room is only a guess. Where no border lies in it, look at the rest of the canvas too.
    wider = {view: _widen(view, canvas) for view, answer in answers.items() if answer is None}
    retried = read_views(backbone, embeddings, list(wider.values()), settings.token_budget)
    answers |= {view: retried[widened] for view, widened in wider.items()}

    inverses = [variant.inverse() for variant in variants]
    return tally(
        (inverses[view.row].apply(answer[0]), answer[1])
        for view in views
        if (answer := answers[view]) is not None
    )


def carry_out(
    backbone: Backbone,
    embedding: Tensor,  # (width,)
    grid: Grid,
    settings: Settings,
) -> tuple[Candidate, ...]:
    """Answer without demonstrations. A first view, with all the room there is, gives the size."""
    rows = embedding[None, None]
    first = _widen(Sample(grid, grid, Placement(1, 1, 1), 0), backbone.shape.canvas)
    seen = read_views(backbone, rows, [first], settings.token_budget)[first]
    sized = Demonstrations(((grid, seen[0] if seen else grid),))
    return predict(backbone, rows, [Variant()], sized, grid, settings, settings.embed_scale)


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
    backbone: Backbone, embeddings: Tensor, views: Sequence[Sample], budget: int
) -> dict[Sample, tuple[Grid, float] | None]:
    answers = {}
    for chosen in passes(views, backbone.shape, budget):
        batch = [views[index] for index in chosen]
        output = forward(backbone, embeddings, batch)
        for view, logits in zip(batch, output.pack.scatter(output.logits).cpu(), strict=True):
            finite = bool(logits.isfinite().all())
            answers[view] = read_answer(logits, view.placement) if finite else None
    return answers


def _widen(view: Sample, canvas: int) -> Sample:
    """The same view with room for the largest answer whose border is still on the canvas."""
    scale, top, left = view.placement
    return view._replace(target=_blank(((canvas - 1 - top) // scale, (canvas - 1 - left) // scale)))


def _blank(shape: Shape) -> Grid:
    """Stands in for the unknown answer, to say which logits are wanted."""
    return Grid(np.zeros(shape, int))
