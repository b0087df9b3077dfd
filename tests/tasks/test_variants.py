import numpy as np
from hypothesis import given
from strategies import any_variant, grids

from rulevec import Grid
from rulevec.tasks.variants import Variant, draw_variants


@given(grids(), any_variant)
def test_every_variant_inverts_exactly(grid, variant):
    assert variant.inverse().apply(variant.apply(grid)) == grid


def test_51_variants_are_the_original_and_five_symmetries_ten_times():
    cells = np.arange(1, 7).reshape(2, 3)
    variants = draw_variants("task", 51, seed=0)
    plain = [v.apply(Grid(cells)) for v in variants if v.colours == tuple(range(10))]
    expected = [*(np.rot90(cells, k) for k in range(4)), np.fliplr(cells), np.flipud(cells)]
    assert variants[0] == Variant()
    assert sorted(plain) == sorted(map(Grid, expected))
    assert len(set(variants)) == 51
    assert all(v.colours[0] == 0 and sorted(v.colours) == list(range(10)) for v in variants)


def test_more_variants_extend_fewer_and_a_seed_changes_them():
    assert draw_variants("task", 20, seed=0)[:9] == draw_variants("task", 9, seed=0)
    assert draw_variants("task", 9, seed=0) != draw_variants("task", 9, seed=1)
