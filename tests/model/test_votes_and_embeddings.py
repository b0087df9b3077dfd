from itertools import permutations

import numpy as np
import pytest

from rulevec import Embedding, Embeddings, Grid, RulevecError
from rulevec.runner.results import entry
from rulevec.ttt.votes import View, tally

A, B, C, D = (Grid([[colour]]) for colour in range(4))


def test_ties_go_to_the_more_probable_then_the_smaller_grid_in_any_order():
    views = [View(D, -9.0), View(D, -7.0), View(C, -1.0), View(B, -2.0), View(A, -2.0)]
    (ranked,) = {tally(order) for order in permutations(views)}
    assert [(c.grid, c.votes, c.log_probability) for c in ranked] == [
        (D, 2, -8.0),
        (C, 1, -1.0),
        (A, 1, -2.0),
        (B, 1, -2.0),
    ]


def test_a_submission_always_has_two_attempts():
    assert entry([B, C, D]) == {"attempt_1": [[1]], "attempt_2": [[2]]}
    assert entry([B]) == {"attempt_1": [[1]], "attempt_2": [[1]]}
    assert list(entry([])) == ["attempt_1", "attempt_2"]


TABLE = Embeddings(
    ["east", "west", "north", "south"],
    np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]) + 100,
    centre=[100, 100],
    backbone="one",
    method="embed",
)


def test_similarity_is_the_cosine_around_the_mean():
    query = Embedding(vector=np.array([103.0, 104.0]), backbone="one", method="embed")
    found = TABLE.nearest(query, k=9)
    assert [n.id for n in found] == ["north", "east", "west", "south"]
    assert [n.similarity for n in found] == pytest.approx([0.8, 0.6, -0.6, -0.8])


def test_comparing_across_backbones_is_an_error():
    with pytest.raises(RulevecError, match="different backbones"):
        TABLE.nearest(Embedding(vector=np.ones(2), backbone="other", method="embed"))
