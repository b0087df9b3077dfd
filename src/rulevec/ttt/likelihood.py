"""How likely a backbone finds a given answer, which it need not be able to produce."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rulevec.model.canvas import BORDER, Sample
from rulevec.tasks.grid import COLOURS, Grid, Shape
from rulevec.ttt.prediction import Solver

Likelihoods = dict[tuple[Grid, Shape], tuple[dict[int, NDArray[np.float64]], float]]
"""A cache, by input and size of the answer. It holds two sums of log-probabilities over the views:
for each variant's cells as (row, column, colour), and for the border."""


def log_likelihood(solver: Solver, grid: Grid, answer: Grid, known: Likelihoods) -> float:
    """Average the log-probability over the views, so an answer must be likely in all of them."""
    if (grid, answer.shape) not in known:
        known[grid, answer.shape] = _summed(solver, solver.views(grid, answer.shape))
    cells, total = known[grid, answer.shape]
    for row, variant in enumerate(solver.variants):
        total += float(given_to(variant.apply(answer), cells[row]).sum())
    return total / (len(solver.variants) * solver.voting.views)


def given_to(grid: Grid, cells: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
    """Pick from `cells` (row, column, colour) the value of each cell's colour in `grid`."""
    return np.take_along_axis(cells, np.asarray(grid)[..., None], -1)[..., 0]


@torch.no_grad()
def _summed(solver: Solver, views: list[Sample]) -> tuple[dict[int, NDArray[np.float64]], float]:
    """A cell counts as the mean of its pixels, and the border as one more row and column."""
    cells, border = {view.row: np.zeros((*view.target.shape, COLOURS)) for view in views}, 0.0
    for view, logits in solver.passes.logits(solver.embeddings, views):
        (scale, top, left), (height, width) = view.placement, view.target.shape
        area = logits[top : top + scale * height + 1, left : left + scale * width + 1]
        logs = area.log_softmax(-1).numpy(force=True)
        pixels = logs[:-1, :-1, :COLOURS].reshape(height, scale, width, scale, -1)
        cells[view.row] += pixels.mean((1, 3))
        border += float(logs[-1, :, BORDER].sum() + logs[:-1, -1, BORDER].sum()) / scale
    return cells, border
