import numpy as np
import torch
import torch.nn.functional as F
from helpers import canvases
from hypothesis import given
from hypothesis import strategies as st
from strategies import any_variant, grids

from rulevec import Grid
from rulevec.model.canvas import BACKGROUND, BORDER, Placement, draw_placement, read_answer
from rulevec.model.packing import needed_tokens
from rulevec.model.samples import Geometry, Sample, place
from rulevec.seeds import Draws, stream


def certain(canvas):
    return 30.0 * F.one_hot(canvas, 12)


@given(grids(max_side=14), st.integers(0, 999))
def test_a_placed_grid_reads_back(grid, seed):
    sample = place(grid, grid, 0, np.random.default_rng(seed), 16, 0)
    _, (canvas,) = canvases([sample], 16)
    assert read_answer(certain(canvas), sample.placement) == (grid, 0.0)


def test_placements_cover_exactly_varcs_ranges():
    rng = np.random.default_rng(0)
    drawn = {draw_placement(rng.integers, (2, 4), 12) for _ in range(2000)}
    assert drawn == {
        (scale, top, left)
        for scale in (1, 2)
        for top in range(1, 10 - 2 * scale + 1)
        for left in range(1, 10 - 4 * scale + 1)
    }
    assert {draw_placement(rng.integers, (1, 1), 12, max_scale=3).scale for _ in range(99)} == {
        1,
        2,
        3,
    }


def test_a_canvas_without_a_border_or_without_cells_gives_no_answer():
    placement = Placement(1, 1, 1)
    assert read_answer(certain(torch.ones(8, 8, dtype=torch.long)), placement) is None
    assert read_answer(certain(torch.full((8, 8), BORDER)), placement) is None


def test_a_cell_is_pooled_over_its_pixels_and_is_always_a_colour():
    grid, placement = Grid([[4, 7]]), Placement(3, 1, 1)
    _, (canvas,) = canvases([Sample(grid, grid, placement, 0)], 12)
    canvas[1, 1], canvas[2, 2], canvas[2, 5] = 5, BORDER, BACKGROUND
    assert read_answer(certain(canvas), placement)[0] == grid


@given(grids(), grids(), any_variant, st.sampled_from([1, 2, 4]), st.integers(0, 999))
def test_tokens_and_pixels_are_counted_without_painting(source, target, variant, patch, seed):
    turned = place(variant.apply(source), variant.apply(target), 0, stream(seed), 16, 0)
    sample = Sample(source, target, turned.placement, 0, variant)
    inputs, targets = canvases([sample], 16)
    keys, wanted = needed_tokens(inputs, targets != BACKGROUND, patch)
    geometry = Geometry.of([sample])
    counted = [int(count[0]) for count in geometry.tokens(patch)]
    assert counted == [(keys | wanted).sum(), keys.sum(), wanted.sum()]
    assert geometry.pixels()[0] == (targets != BACKGROUND).sum()


@given(grids(), grids(), any_variant, st.integers(0, 999))
def test_a_variant_is_painted_as_it_is_applied(source, target, variant, seed):
    turned = place(variant.apply(source), variant.apply(target), 0, stream(seed), 16, 0)
    for painted in canvases([turned, Sample(source, target, turned.placement, 0, variant)], 16):
        assert torch.equal(*painted)


@given(
    st.lists(st.integers(0, 30) | st.integers(2**30, 2**32 - 1), max_size=700), st.integers(0, 9)
)
def test_draws_are_those_of_numpy(counts, seed):
    ours, numpys = Draws(stream(seed)), stream(seed)
    for count in counts * 20:
        assert (
            ours.integers(count) == numpys.integers(count)
            if count
            else ours.random() == numpys.random()
        )
