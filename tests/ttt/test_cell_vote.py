import numpy as np
import pytest
from helpers import fit, mirror_task
from hypothesis import given
from strategies import any_variant

import rulevec
from rulevec import Candidate, Grid, Pair, Task
from rulevec.tasks.variants import SYMMETRIES
from rulevec.ttt import augmentation
from rulevec.ttt.cell_vote import rank, turned_views, weigh_opinion

TRUTH = np.array([[1, 2, 3], [4, 5, 6]])


def view(grid, sure=0.9):
    sure = np.broadcast_to(sure, grid.shape)[..., None]
    cells = np.log(np.where(np.eye(10, dtype=bool)[grid], sure, (1 - sure) / 9))
    return Grid(grid), float(np.log(sure).sum()), cells


def slip(cell, colour=0):
    grid = TRUTH.copy()
    grid.flat[cell] = colour
    return grid


@given(any_variant, any_variant)
def test_two_variants_compose(first, second):
    assert first.then(second).apply(Grid(TRUTH)) == second.apply(first.apply(Grid(TRUTH)))


def test_the_groups_of_symmetries_are_closed():
    for group in ({SYMMETRIES[n] for n in numbers} for numbers in augmentation._GROUPS):
        assert {a.then(b) for a in group for b in group} == group


def test_views_that_each_slip_elsewhere_are_right_together():
    best, second, *_ = rank([[view(slip(0), 0.99), *(view(slip(n)) for n in (1, 2, 3))]], ())
    assert (best.grid, best.votes, second.grid) == (Grid(TRUTH), 0, Grid(slip(0)))


def test_the_second_attempt_is_a_backed_answer_or_a_sure_earlier_one_or_the_nearest():
    doubt = np.array([[0.9, 0.9, 0.9], [0.9, 0.9, 0.5]])
    agreeing, other_size = [view(TRUTH, doubt)] * 6, view(TRUTH.T)

    def second(seen, confidence):
        earlier = Candidate(grid=Grid([[7]]), votes=8, log_probability=0, confidence=confidence)
        return np.asarray(rank([seen], [earlier])[1].grid)

    assert second([*agreeing, other_size, other_size], 0.8).shape == (3, 2)
    assert second([*agreeing, other_size], 0.8).tolist() == [[7]]
    assert np.argwhere(second([*agreeing, other_size], 0.1) != TRUTH).tolist() == [[1, 2]]


def test_two_backbones_vote_together_and_the_surer_ones_own_answer_is_second():
    doubts = [np.where(np.arange(6).reshape(2, 3) == n, x, 0.99) for n, x in ((0, 0.5), (1, 0.6))]
    first, second = ([view(slip(n), doubts[n])] for n in (0, 1))
    best, runner_up, third, *_ = rank([first, second], ())
    assert [best.grid, runner_up.grid, third.grid] == [Grid(TRUTH), Grid(slip(1)), Grid(slip(0))]


@pytest.mark.parametrize(("doubt", "place"), [(10, 0), (1, 1), (0.1, 2)])
def test_a_second_opinion_ranks_by_its_doubt_and_adds_its_votes(doubt, place):
    grids = [Grid([[7]]), Grid([[8]]), Grid([[9]]), Grid(TRUTH)]
    earlier = [Candidate(grid=grid, votes=1, log_probability=-doubt) for grid in grids]
    found = weigh_opinion([[view(TRUTH)] * 3], earlier)[place]  # with a doubt of 0.6
    assert (found.grid, found.votes) == (Grid(TRUTH), 4)


@pytest.mark.parametrize(("votes", "place"), [(3, 1), (4, 2)])
def test_a_second_opinion_stays_behind_an_answer_that_more_views_give(votes, place):
    earlier = [Candidate(grid=Grid([[x]]), votes=votes, log_probability=-1) for x in (7, 8)]
    assert weigh_opinion([[view(TRUTH)] * 3], earlier)[place].grid == Grid(TRUTH)


def test_turned_views_are_turned_back_and_keep_to_the_rules_symmetries(bundled):
    task = mirror_task(side=3)
    task = Task(
        "wide", [Pair(np.asarray(p.input)[:2], np.asarray(p.output)[:2]) for p in task.train]
    )
    fitted = rulevec.adapt(bundled, task, embed_scale=1, backbone_steps=12, turned_views=16)
    (kept,) = fitted.stages[-1].kept
    assert {SYMMETRIES[number].transpose for number in kept.symmetries[1:]} == {False}
    seen = list(turned_views(fitted.solver, fitted.stages[-1], Grid(TRUTH)))
    assert sum(grid == Grid(TRUTH[:, ::-1]) for grid, _, _ in seen) >= 12
    best, second, *_ = fitted.predict(TRUTH)
    assert (best.grid, best.confidence >= second.confidence) == (Grid(TRUTH[:, ::-1]), True)


def test_the_backbone_drops_a_symmetry_that_the_embedding_could_not_judge(bundled):
    task = rulevec.load_tasks("arc1/eval")["00576224"]  # every other row of its tiles is mirrored
    first, again = (
        rulevec.adapt(bundled, task, embed_steps=5, backbone_steps=steps).stages[-1]
        for steps in (3, 100)
    )
    assert (len(first.kept[0].symmetries), again.kept[0].symmetries) == (8, (0, 1, 2, 3))


@pytest.mark.parametrize("voters", ["both", "last"])
def test_a_run_counts_the_views_that_could_vote(tiny, tmp_path, voters):
    settings = {"embed_steps": 2, "backbone_steps": 2, "views": 3, "turned_views": 5}
    run = rulevec.solve(tiny, mirror_task(), out=tmp_path, voters=voters, **settings)
    stored = rulevec.load_run(tmp_path).results["mirror"]
    assert run.views(stored) == (8 if voters == "both" else 5)
    assert stored.stages == fit(tiny, voters=voters, **settings).stages
