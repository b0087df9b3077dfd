import numpy as np
import torch
import torch.nn.functional as F
from helpers import grids
from hypothesis import given
from hypothesis import strategies as st

from rulevec import Grid
from rulevec.model.batches import Sample
from rulevec.model.canvas import BACKGROUND, BORDER, Placement, draw_placement, paint, read_answer
from rulevec.model.packing import count_tokens, pack

CPU = torch.device("cpu")


def certain(canvas):
    return 30.0 * F.one_hot(canvas, 12)


@given(grids(max_side=14), st.integers(0, 999))
def test_a_placed_grid_reads_back(grid, seed):
    placement = draw_placement(np.random.default_rng(seed), [grid.shape], 16)
    (canvas,) = paint([grid], [placement], 16, CPU, border=True)
    assert read_answer(certain(canvas), placement) == (grid, 0.0)


def test_placements_cover_exactly_varcs_ranges():
    rng = np.random.default_rng(0)
    drawn = {draw_placement(rng, [(2, 1), (1, 4)], 12) for _ in range(2000)}
    assert drawn == {
        (scale, top, left)
        for scale in (1, 2)
        for top in range(1, 10 - 2 * scale + 1)
        for left in range(1, 10 - 4 * scale + 1)
    }
    assert {draw_placement(rng, [(1, 1)], 12, max_scale=3).scale for _ in range(99)} == {1, 2, 3}


def test_a_canvas_without_a_border_or_without_cells_gives_no_answer():
    placement = Placement(1, 1, 1)
    assert read_answer(certain(torch.ones(8, 8, dtype=torch.long)), placement) is None
    assert read_answer(certain(torch.full((8, 8), BORDER)), placement) is None


def test_a_cell_is_pooled_over_its_pixels_and_is_always_a_colour():
    grid, placement = Grid([[4, 7]]), Placement(3, 1, 1)
    (canvas,) = paint([grid], [placement], 12, CPU, border=True)
    canvas[1, 1], canvas[2, 2], canvas[2, 5] = 5, BORDER, BACKGROUND
    assert read_answer(certain(canvas), placement)[0] == grid


@given(grids(), grids(), st.sampled_from([1, 2, 4]), st.integers(0, 999))
def test_tokens_and_pixels_are_counted_without_painting(source, target, patch, seed):
    placement = draw_placement(np.random.default_rng(seed), [source.shape, target.shape], 16)
    wanted = paint([target], [placement], 16, CPU, border=True) != BACKGROUND
    packed = pack(paint([source], [placement], 16, CPU), wanted, patch)
    assert packed.every.lengths == [count_tokens(source.shape, target.shape, placement, patch)]
    assert Sample(source, target, placement, 0).pixels == wanted.sum()
