import numpy as np
import pytest
import torch
from helpers import INPUTS

import rulevec
from rulevec import Grid
from rulevec.model.canvas import paint
from rulevec.model.passes import Passes
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import draw_variants
from rulevec.ttt.prediction import Solver, Voting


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
    assert solver(shown(*shapes), variants=1, views=1)._room_for(test) == room


class Copier(torch.nn.Module):
    """A backbone that copies its input and draws the border, whatever the embedding."""

    def forward(self, canvas, embedding):
        inside = canvas != 10
        near = inside.roll(1, 1) | inside.roll(1, 2) | inside.roll((1, 1), (1, 2))
        drawn = torch.where(near & ~inside, 11, canvas)
        return 9.0 * torch.nn.functional.one_hot(drawn, 12).movedim(-1, 1)


class InTheRoom(Passes):
    """As the packed path, it has logits only over the room that was left for the answer."""

    def logits(self, embeddings, samples):
        for sample, logits in super().logits(embeddings, samples):
            yield sample, logits * torch.from_numpy(paint(sample, self.canvas)[1, ..., None] != 10)


def solver(demonstrations, variants, views):
    vectors, voting = torch.zeros(variants, 1, 4), Voting(views=views, max_scale=0)
    drawn = draw_variants("task", variants, 0)
    return Solver(InTheRoom(Copier(), 32), vectors, drawn, demonstrations, voting)


def test_all_510_views_invert_to_one_grid_also_in_colours_never_shown():
    (task,) = rulevec.load_tasks(INPUTS / "other/new-colour-in-second-test.json")
    grid = task.test[1].input
    (only,) = rulevec.tally(solver(Demonstrations.of(task), variants=51, views=10).answer(grid))
    assert (only.grid, only.votes) == (grid, 510)


def test_an_answer_larger_than_the_estimated_room_is_still_read():
    grid = Grid([[1, 2, 3, 4], [5, 6, 7, 8], [9, 0, 1, 2]])
    demonstrations = shown(((2, 2), (1, 1)), ((3, 3), (1, 1)))
    (only,) = rulevec.tally(solver(demonstrations, variants=6, views=2).answer(grid))
    assert (only.grid, only.votes) == (grid, 12)
