from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from helpers import BRIEF, fit, mirror_task, state

import rulevec
from rulevec import Candidate, Grid, Pair, Result, Task
from rulevec.model.backbones import hash_backbone
from rulevec.ttt.cell_vote import count_peers
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.methods import Fitter
from rulevec.ttt.settings import AS_IN_VARC

TASK = mirror_task()
IN_TOKENS = BRIEF | {"backbone_steps": 0, "backbone_tokens": 600}  # four steps
THOROUGH = {"preset": "thorough"}


def test_a_plain_backbone_starts_anew_is_never_augmented_and_votes_too(tiny):
    grid = TASK.test[0].input
    one, two, other = (
        fit(tiny, plain_steps=steps, **AS_IN_VARC | {"backbone_augment": share})
        for share, steps in ((1, 0), (1, 3), (0, 3))
    )
    assert state(two.earlier) == state(one) != state(other.earlier)
    assert hash_backbone(two.backbone) == hash_backbone(other.backbone)
    assert len(two.losses["plain"]) == 3
    before, after = (Counter({c.grid: c.votes for c in f.predict(grid)}) for f in (one, two))
    assert before < after


def test_a_second_backbone_joins_the_first_and_a_plain_one_does_not(tiny):
    one = fit(tiny, preset="thorough", plain_steps=2)
    assert [len(curve) for curve in one.losses.values()] == [3, 3, 12, 2]
    assert [count_peers(one.stages[:end]) for end in (2, 3, 4)] == [1, 2, 1]
    assert [stage.is_second_opinion for stage in one.stages] == [False, False, False, True]


@pytest.mark.parametrize("limit", [None, 1000])
@pytest.mark.parametrize(
    ("settings", "stages"),
    [
        ({"method": "two-step"}, ["embedding", "backbone", "second", "plain"]),
        ({"method": "full"}, ["joint", "second", "plain"]),
        ({"method": "embed", "voters": "last"}, ["embedding"]),
        ({"sure": 1}, ["embedding", "backbone", "second", "plain"]),
        ({"sure": 0}, ["embedding"]),
    ],
)
def test_thorough_has_more_backbones_where_a_first_is_trained(tiny, settings, stages, limit):
    done, options = [], BRIEF | {"preset": "thorough", "plain_steps": 2} | settings
    run = rulevec.solve(
        tiny, TASK, time_limit=limit, progress=lambda *x: done.append(x[0]), **options
    )
    (result,) = run.results.values()
    assert list(result.losses) == stages
    assert (result.steps_left_out, max(done)) == (0, pytest.approx(1))


@pytest.mark.parametrize(
    ("side", "doubts", "settings", "steps"),
    [
        (10, [0.5], {}, {"backbone": 2}),
        (10, [3], {}, {"backbone": 2, "further": 8}),
        (5, [3], {}, {"backbone": 2}),
        (5, [1.5], {}, {"backbone": 2, "further": 8}),
        (20, [10], {}, {"backbone": 2}),
        (10, [0.5, 3], {}, {"backbone": 2, "further": 8}),
        (10, [3, 30], {}, {"backbone": 2}),
        (10, [3], {"reach": 0}, {"backbone": 4}),
        (10, [3], BRIEF | {"backbone_tokens": 0}, {"backbone": 3}),
        (10, [30], THOROUGH, {"backbone": 2, "further": 8, "second": 16, "plain": 40}),
        (10, [0.5], THOROUGH, {"backbone": 2}),
    ],
)
def test_auto_goes_on_where_every_answer_is_within_reach_and_one_in_doubt(
    tiny, monkeypatch, side, doubts, settings, steps
):
    def vote(_, grid):
        doubt, answer = doubts[grid.cells[0]], Grid(np.ones((side, side), int))
        return (Candidate(grid=answer, votes=1, log_probability=-doubt, confidence=0.1),)

    monkeypatch.setattr(Fitted, "vote", vote)
    task = Task("tests", TASK.train, [Pair([[n]]) for n in range(len(doubts))])
    (result,) = rulevec.solve(tiny, task, method="auto", **IN_TOKENS | settings).results.values()
    assert {name: len(curve) for name, curve in result.losses.items()} == {"embedding": 3} | steps


@pytest.mark.parametrize(("known", "scale"), [(1, 1), (2, 2), (0, 2)])
def test_further_steps_use_a_second_scale_if_the_model_knows_it(tiny, known, scale):
    further = Fitter.of(replace(tiny, defaults={"embed_scale": known}), method="auto").stages[-1]
    assert further.stage.max_scale == scale


def test_auto_passes_over_a_test_input_that_the_canvas_cannot_hold(tiny):
    task = Task("large", TASK.train, [Pair(Grid(np.ones((20, 20), int)))])
    assert list(rulevec.adapt(tiny, task, method="auto", **IN_TOKENS).losses)[-1] == "backbone"


def test_a_fit_that_got_further_replaces_one_that_left_out_fewer_steps():
    def result(taken, left_out):
        return Result(task=TASK, losses={"all": [1.0] * taken}, steps_left_out=left_out)

    assert result(60, 300).improves_on(result(40, 80))
    assert result(50, 0).improves_on(result(60, 300))
    assert not result(40, 80).improves_on(result(60, 300))
    assert not result(400, 1).improves_on(result(50, 0))
