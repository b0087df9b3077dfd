import numpy as np
import torch
import torch.nn.functional as F
from helpers import canvases
from hypothesis import given, strategies as st
from strategies import any_variant, grids

from rulevec import Grid
from rulevec.engine.batches import count_tokens, tabulate
from rulevec.model.canvas import (
    BACKGROUND,
    BORDER,
    Placement,
    Sample,
    paint,
    place,
    read_answer,
)
from rulevec.model.packing import needed_tokens
from rulevec.seeds import stream
from rulevec.tasks.variants import IDENTITY


def certain(canvas):
    return 30.0 * F.one_hot(canvas, 12)


@given(grids(max_side=14), st.integers(0, 999))
def test_a_placed_grid_reads_back(grid, seed):
    sample = place(grid, grid, 0, np.random.default_rng(seed), 16, 0)
    _, (canvas,) = canvases([sample], 16)
    assert read_answer(certain(canvas), sample.placement) == (grid, 0.0)


def test_placements_cover_exactly_varcs_ranges():
    rng, wide, cell = np.random.default_rng(0), Grid(np.zeros((2, 4))), Grid([[0]])
    drawn = {place(wide, cell, 0, rng, 12, 0).placement for _ in range(2000)}
    assert drawn == {
        (scale, top, left)
        for scale in (1, 2)
        for top in range(1, 10 - 2 * scale + 1)
        for left in range(1, 10 - 4 * scale + 1)
    }
    assert {place(cell, cell, 0, rng, 12, 3).placement.scale for _ in range(99)} == {1, 2, 3}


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
def test_tokens_are_counted_without_painting(source, target, variant, patch, seed):
    turned = place(variant.apply(source), variant.apply(target), 0, stream(seed), 16, 0)
    sample = Sample(source, target, turned.placement, 0, variant)
    inputs, targets = canvases([sample], 16)
    keys, wanted = needed_tokens(inputs, targets != BACKGROUND, patch)
    counted = [int(count[0]) for count in count_tokens(tabulate([sample]), patch)]
    assert counted == [(keys | wanted).sum(), keys.sum(), wanted.sum()]


@given(grids(), grids(), any_variant, st.integers(0, 999))
def test_a_device_paints_what_the_plain_painter_does(source, target, variant, seed):
    samples = [place(source, target, 0, stream(seed), 16, 0, each) for each in (IDENTITY, variant)]
    plain = np.stack([paint(sample, 16) for sample in samples], axis=1)
    assert np.array_equal(torch.stack(canvases(samples, 16)), plain)
