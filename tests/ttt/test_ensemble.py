from dataclasses import replace

import numpy as np
import pytest
from helpers import BRIEF, fit, mirror_task

import rulevec
from rulevec import BackboneStage, Candidate, EmbeddingStage, Grid, Pair, Result, Task
from rulevec.model.backbones import hash_backbone
from rulevec.ttt.fitted import Fitted

TASK = mirror_task()
IN_TOKENS = BRIEF | {"backbone_steps": 0, "backbone_tokens": 600}  # four steps
ALL = {"embedding": 3, "backbone": 3, "further": 6, "second": 12, "plain": 40}


def lengths(fitted):
    return {name: len(curve) for name, curve in fitted.losses.items()}


def test_a_stage_that_restarts_trains_the_models_own_backbone(tiny):
    first, last = [EmbeddingStage()], BackboneStage(name="last", restart=True)
    alone, later = (fit(tiny, stages=[*first, *more, last]) for more in ([], [BackboneStage()]))
    assert hash_backbone(later.backbone) == hash_backbone(alone.backbone)


def test_adapt_follows_the_method_of_its_preset(tiny):
    fitted = fit(tiny, preset="thorough")
    assert (fitted.method, lengths(fitted)) == ("ensemble", ALL)
    assert [bool(stage.kept) for stage in fitted.stages] == [False, True, True, True, False]


@pytest.mark.parametrize("limit", [None, 1000])
@pytest.mark.parametrize(
    ("settings", "stages"),
    [
        ({"sure": 1}, list(ALL)),
        ({"sure": 0}, ["embedding"]),
        ({"method": "two-step"}, ["embedding", "backbone"]),
    ],
)
def test_thorough_runs_its_stages_and_reports_all_of_its_work(tiny, settings, stages, limit):
    done, options = [], BRIEF | {"preset": "thorough"} | settings
    run = rulevec.solve(
        tiny, TASK, time_limit=limit, progress=lambda *x: done.append(x[0]), **options
    )
    (result,) = run.results.values()
    assert list(result.losses) == stages
    assert (result.steps_left_out, max(done)) == (0, pytest.approx(1))


@pytest.mark.parametrize(("sure_after", "stages"), [([1], 1), ([2], 2), ([1, 3], 3)])
def test_training_ends_once_every_test_input_has_a_confident_answer(
    tiny, monkeypatch, sure_after, stages
):
    def predict(self, grid):
        confidence = 0.8 if len(self.stages) >= sure_after[grid.cells[0]] else 0.6
        return (Candidate(grid=grid, votes=1, log_probability=0, confidence=confidence),)

    monkeypatch.setattr(Fitted, "predict", predict)
    task = Task("tests", TASK.train, [Pair([[n]]) for n in range(len(sure_after))])
    assert list(fit(tiny, task, preset="thorough").losses) == list(ALL)[:stages]


@pytest.mark.parametrize("scale", [1, 2])
def test_a_stage_can_keep_to_the_scales_that_the_model_knows(tiny, scale):
    model = replace(tiny, defaults={"embed_scale": scale})
    assert fit(model, stages=[BackboneStage(at_embed_scale=True)]).stages[0].max_scale == scale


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
