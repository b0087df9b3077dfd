"""Views that are turned and recoloured as the backbone's pairs were, and a vote on each cell.

Such views slip in different cells, so together they are often right where none is alone.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rulevec.model.canvas import Sample, read_answer, read_cells
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid
from rulevec.tasks.variants import IDENTITY, Variant
from rulevec.ttt.confidence import StageRecord
from rulevec.ttt.prediction import Answer, Solver
from rulevec.ttt.votes import Candidate, tally

Cells = NDArray[np.float32]  # (row, column, colour) log-probabilities
Seen = tuple[Grid, float, Cells]
"""One view's answer, turned back."""

_PLAIN = 4  # one view in so many is not changed
_BACKED = 1 / 8  # of the views, for another answer to come second
_SURE = 0.3  # the confidence that does the same for an earlier stage's answer
_CLEARER = 5  # times less doubt, for a second opinion to lead


@dataclass(frozen=True, eq=False)
class _Recording(Solver):
    cells: dict[int, Cells] = field(default_factory=dict)
    """By the view's row."""

    @torch.no_grad()
    def _read(self, views: Sequence[Sample]) -> dict[Sample, Answer | None]:
        answers: dict[Sample, Answer | None] = {}
        for view, logits in self.passes.logits(self.embeddings, views):
            if answer := answers.setdefault(view, read_answer(logits, view.placement)):
                shares = read_cells(logits, view.placement, answer[0].shape)
                self.cells[view.row] = shares.clamp(min=1e-9).log().numpy(force=True)
        return answers


def turned_views(solver: Solver, stage: StageRecord, grid: Grid) -> Iterator[Seen]:
    """Each is a variant of its own, with the embedding of the variant that it comes from."""
    rng = stream(solver.voting.seed, solver.demonstrations.fingerprint, stage.name, grid.cells)
    rows = [number % len(solver.variants) for number in range(stage.turned_views)]
    variants: list[Variant] = []
    for number, row in enumerate(rows):
        is_plain = not stage.kept or number // len(solver.variants) % _PLAIN == 0
        variants.append(
            solver.variants[row].then(IDENTITY if is_plain else stage.kept[row].draw(rng))
        )
    embeddings: Tensor = torch.stack([solver.embeddings[row] for row in rows])
    once = replace(solver.voting, views=1)
    recording = _Recording(solver.passes, embeddings, variants, solver.demonstrations, once)
    recording.vote(grid)
    for row, turned in recording.cells.items():
        cells = variants[row].inverse().move(turned)[..., variants[row].colours]
        yield Grid(cells.argmax(-1).astype(np.uint8)), float(cells.max(-1).sum()), cells


def count_peers(stages: Sequence[StageRecord]) -> int:
    """How many of the last stages vote on each cell together.

    A backbone that was trained anew joins the one before it. One that was trained on replaces it.
    """
    *before, last = stages
    joins = last.anew and not last.is_second_opinion and before and before[-1].turned_views
    return 2 if joins else 1


def rank(peers: Sequence[Sequence[Seen]], earlier: Sequence[Candidate]) -> tuple[Candidate, ...]:
    """The joint answer of the views of all `peers` leads. `earlier` is from the stages before."""
    seen = [view for views in peers for view in views]
    own = tally((grid, log_probability) for grid, log_probability, _ in seen)
    if not own:
        return tuple(earlier)
    sizes = [grid.shape for grid, _, _ in seen]
    shape = max((candidate.grid.shape for candidate in own), key=sizes.count)
    mean = np.mean([cells for grid, _, cells in seen if grid.shape == shape], axis=0)
    joint, *nearest = _two_best(mean)
    backed = [c.grid for c in own if c.votes >= max(2, _BACKED * len(seen))]
    sure = [c.grid for c in earlier if (c.confidence or 0) >= _SURE]
    alone = [c for views in peers if peers[1:] for c in rank([views], ())[:1]]
    alone.sort(key=lambda c: -c.log_probability)
    given = {c.grid: c for c in (*earlier, *alone, *own)}

    def candidate(grid: Grid) -> Candidate:
        votes = sum(c.votes for c in (*own, *earlier) if c.grid == grid)
        if grid.shape != shape:
            return Candidate(grid=grid, votes=votes, log_probability=given[grid].log_probability)
        logs = given_to(grid, mean)
        return Candidate(grid=grid, votes=votes, log_probability=float(logs.sum()))

    order = [joint, *backed, *(c.grid for c in alone), *sure, *nearest]
    order += [c.grid for c in (*own, *earlier)]
    return tuple(map(candidate, dict.fromkeys(order)))


def weigh_opinion(
    peers: Sequence[Sequence[Seen]], earlier: Sequence[Candidate]
) -> tuple[Candidate, ...]:
    """A plain backbone's answer comes before the earlier ones as far as it is in less doubt.

    It is often surer than it is right, so it stays behind a second answer that more views back.
    """
    own = rank(peers, ())
    if not (own and earlier):
        return (*own, *earlier)
    doubt, other = -own[0].log_probability, -earlier[0].log_probability
    votes = Counter({c.grid: c.votes for c in own}) + Counter({c.grid: c.votes for c in earlier})
    needed = max(votes[own[0].grid], _BACKED * sum(map(len, peers)))
    outvoted = any(votes[second.grid] > needed for second in earlier[1:2])
    place = 0 if _CLEARER * doubt < other else 1 if doubt < other and not outvoted else 2
    ranked: dict[Grid, Candidate] = {}
    for each in (*earlier[:place], own[0], *earlier[place:], *own[1:]):
        ranked.setdefault(each.grid, replace(each, votes=votes[each.grid]))
    return tuple(ranked.values())


def given_to(grid: Grid, cells: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
    """From (row, column, colour) to (row, column): the value of each cell's colour in `grid`."""
    return np.take_along_axis(cells, np.asarray(grid)[..., None], -1)[..., 0]


def _two_best(cells: Cells) -> list[Grid]:
    """The most probable grid, and the same with its least sure cell changed."""
    *_, seconds, firsts = np.moveaxis(cells.argsort(-1).astype(np.uint8), -1, 0)
    gaps = np.diff(np.sort(cells)[..., -2:])[..., 0]
    is_least = np.arange(gaps.size).reshape(gaps.shape) == gaps.argmin()
    return [Grid(firsts), Grid(np.where(is_least, seconds, firsts))]
