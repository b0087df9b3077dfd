import numpy as np
import pytest
import torch
from helpers import INPUTS

import rulevec
from rulevec import Grid
from rulevec.model.architecture import Architecture
from rulevec.model.backend import Backend
from rulevec.model.packing import needed_tokens
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import draw_variants
from rulevec.ttt import prediction


def shown(*shapes):
    return Demonstrations(tuple((Grid(np.zeros(x)), Grid(np.zeros(y))) for x, y in shapes))


@pytest.mark.parametrize(
    ("shapes", "test", "room"),
    [
        ([((3, 4), (3, 4)), ((9, 8), (9, 8))], (5, 6), (5, 6)),
        ([((3, 4), (1, 2)), ((9, 8), (1, 2))], (20, 20), (1, 2)),
        ([((2, 2), (6, 2)), ((3, 3), (9, 3))], (12, 5), (30, 5)),
        ([((3, 3), (6, 6))], (2, 4), (6, 8)),
        ([((10, 10), (2, 5)), ((8, 8), (4, 2))], (20, 6), (10, 5)),
    ],
)
def test_room_is_estimated_from_the_demonstrations(shapes, test, room):
    assert prediction.estimate_room(shown(*shapes), test, limit=30) == room


@pytest.fixture(scope="module")
def copier():
    """A backbone that copies its input and draws the border, whatever the embedding."""

    class Copier:
        device = torch.device("cpu")
        backend = Backend()
        config = Architecture(canvas=16, patch=1, width=4, depth=1, heads=1, mlp=1)

        def needed_tokens(self, inputs, wanted):
            return needed_tokens(inputs, wanted, 1)

        def __call__(self, pack, pixels, embeddings, dropout):
            count = len(embeddings)
            canvas = torch.full((count, 1 + 16 * 16), 10)
            canvas[pack.every.samples, pack.every.slots] = pixels[:, 0].argmax(-1)
            canvas = canvas[:, 1:].view(count, 16, 16)
            inside = canvas != 10
            near = inside.roll(1, 1) | inside.roll(1, 2) | inside.roll((1, 1), (1, 2))
            canvas = torch.where(near & ~inside, 11, canvas)
            return pack.gather(9.0 * torch.nn.functional.one_hot(canvas, 12), pack.wanted)

    return Copier()


def predict(backbone, demonstrations, grid, variants, views):
    vectors, voting = torch.zeros(variants, 1, 4), prediction.Voting(views=views, max_scale=0)
    drawn = draw_variants("task", variants, 0)
    return prediction.predict(backbone, vectors, drawn, demonstrations, grid, voting)


def test_all_510_views_invert_to_one_grid_also_in_colours_never_shown(copier):
    (task,) = rulevec.load_tasks(INPUTS / "other/new-colour-in-second-test.json")
    grid = task.test[1].input
    (only,) = predict(copier, Demonstrations.of(task), grid, variants=51, views=10)
    assert (only.grid, only.votes) == (grid, 510)


def test_an_answer_larger_than_the_estimated_room_is_still_read(copier):
    grid = Grid([[1, 2, 3, 4], [5, 6, 7, 8], [9, 0, 1, 2]])
    (only,) = predict(copier, shown(((2, 2), (1, 1)), ((3, 3), (1, 1))), grid, variants=6, views=2)
    assert (only.grid, only.votes) == (grid, 12)
