"""Hypothesis's strategies. They stand apart, as the tests for a real GPU run without it."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from rulevec import Grid
from rulevec.tasks.variants import Variant


def grids(max_side=6):
    shapes = array_shapes(min_dims=2, max_dims=2, max_side=max_side)
    return arrays(np.uint8, shapes, elements=st.integers(0, 9)).map(Grid)


any_variant = st.builds(
    Variant,
    transpose=st.booleans(),
    flip_rows=st.booleans(),
    flip_columns=st.booleans(),
    colours=st.permutations(range(10)).map(tuple),
)
