"""A fit draws views, a function ranks them, and one model estimates the confidences."""

import copy
import json
import math
import re
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import BRIEF, GIVEN, fit, mirror_task

import rulevec
from rulevec import Candidate, Grid, RulevecError, RulevecWarning
from rulevec.ttt.confidence import CEILING, with_confidences

TASK = mirror_task()
GRID = TASK.test[0].input
WEIGHTS = {"intercept": -1.0, "share_of_votes": 8.0}


def plain(ranked):
    return tuple(replace(each, confidence=None) for each in ranked)


def backwards(views):
    return rulevec.tally(views)[::-1]


def test_a_prediction_is_the_tally_of_every_stages_views(bundled):
    fitted = fit(bundled, turned_views=5, start=bundled.embeddings["67a3c6ac"])
    views = fitted.views(GRID)
    assert Counter(view.stage for view in views) == {"embedding": 3, "backbone": 5}
    assert plain(fitted.predict(GRID)) == rulevec.tally(views) == rulevec.tally(views[::-1])


def test_with_voters_last_the_earlier_views_are_drawn_but_do_not_vote(tiny):
    fitted = fit(tiny, voters="last", **GIVEN)
    last = [view for view in fitted.views(GRID) if view.stage == "backbone"]
    assert 0 < len(last) < len(fitted.views(GRID))
    assert plain(fitted.predict(GRID)) == rulevec.tally(last)


def test_a_users_ranking_orders_the_answers_of_adapt_solve_and_a_saved_fit(tiny, tmp_path):
    usual, own = (fit(tiny, rank=rank, **GIVEN) for rank in (None, backwards))
    expected = plain(usual.predict(GRID))[::-1]
    assert len(expected) > 1
    assert plain(own.predict(GRID)) == expected
    (result,) = rulevec.solve(tiny, TASK, rank=backwards, **BRIEF | GIVEN).results.values()
    assert result.candidates == (own.predict(GRID),)
    rulevec.save_fitted(own, tmp_path / "fit")
    assert rulevec.load_fitted(tmp_path / "fit", tiny, rank=backwards).predict(GRID) == own.predict(
        GRID
    )


@pytest.mark.parametrize("rank", [lambda views: None, lambda views: [v.grid for v in views]])
def test_a_ranking_must_return_candidates(tiny, rank):
    with pytest.raises(RulevecError, match="rank must return Candidates"):
        rulevec.solve(tiny, TASK, rank=rank, **BRIEF | GIVEN)


def test_an_error_in_a_ranking_reaches_its_author(tiny):
    def rank(views):
        raise RuntimeError("mine")

    with pytest.raises(RuntimeError, match="mine"):
        rulevec.solve(tiny, TASK, rank=rank, **BRIEF | GIVEN)


def test_a_users_stage_gets_as_many_augmented_views_as_ours(bundled):
    class Own:
        def run(self, fits, loop):
            return (each.after("own", backbone=copy.deepcopy(each.backbone)) for each in fits)

    stages, start = [rulevec.EmbeddingStage(lr=0), Own()], bundled.embeddings["67a3c6ac"]
    fitted = fit(bundled, stages=stages, start=start, turned_views=12)
    own = [view.grid for view in fitted.views(GRID) if view.stage == "own"]
    assert own == [TASK.test[0].output] * 12
    assert fitted.stages[-1].kept[0].symmetries == (0, 1, 2, 3)  # a mirror survives no quarter turn


@pytest.mark.parametrize("voters", ["both", "last"])
def test_a_stored_run_gives_each_stages_answers_and_any_ranking_without_a_fit(
    tiny, tmp_path, voters
):
    def answers(run):
        return [plain(ranked) for ranked in run.results["mirror"].candidates]

    options = BRIEF | GIVEN | {"voters": voters}
    rulevec.solve(tiny, [TASK, mirror_task("wide", side=11)], out=tmp_path, **options)
    run, embed = rulevec.load_run(tmp_path), rulevec.solve(tiny, TASK, method="embed", **options)
    assert answers(run.ranked(stage="embedding")) == answers(embed) != answers(run)
    for found, expected in ((run.ranked(), 1), (run.ranked(backwards), -1)):
        assert [c.grid for c in answers(found)[0]] == [c.grid for c in answers(run)[0]][::expected]
    with pytest.raises(RulevecError, match="embedding, backbone"):
        run.ranked(stage="joint")


def test_confidences_follow_the_weights_fall_with_the_rank_and_stay_under_the_ceiling():
    def confidences(*votes, weights=WEIGHTS):
        ranked = [Candidate(grid=Grid([[n]]), votes=n, log_probability=-1.0) for n in votes]
        return [each.confidence for each in with_confidences(ranked, 8, 1.0, weights)]

    assert confidences(2) == [0.5]
    assert confidences(2, weights=None) == pytest.approx([0.25 / math.e])
    assert confidences(8) == pytest.approx([CEILING])
    assert confidences(1, 7) == pytest.approx([1 / (1 + math.exp(0.5))] * 2)


def test_a_calibration_is_stored_with_its_model_and_ends_with_its_backbone(tiny, tmp_path):
    rulevec.save_model(replace(tiny, calibration={"confidence": WEIGHTS}), tmp_path)
    model = rulevec.load_model(tmp_path, device="cpu")
    best = fit(model, **GIVEN).predict(GRID)[0]
    assert model.calibration == {"confidence": WEIGHTS}
    assert best.confidence > 0.1 > fit(tiny, **GIVEN).predict(GRID)[0].confidence
    next(model.backbone.parameters()).mul_(2)
    with pytest.warns(RulevecWarning, match="not calibrated"):
        fit(model)


def test_weights_of_an_unknown_feature_are_refused(tiny, tmp_path):
    rulevec.save_model(tiny, tmp_path)
    manifest = json.loads((tmp_path / "model.json").read_text())
    manifest["calibration"] = {"confidence": {"luck": 1}}
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(RulevecError, match="share_of_votes"):
        rulevec.load_model(tmp_path)


def test_the_manual_links_the_files_of_the_method_that_a_default_solve_runs(tiny):
    def note(frame, event, _):
        run.add(Path(frame.f_code.co_filename))

    run, root = set(), Path(rulevec.__file__).parent
    sys.setprofile(note)
    try:
        list(rulevec.solve(tiny, TASK, embed_steps=2, backbone_tokens=600, **GIVEN).display())
    finally:
        sys.setprofile(None)
    manual = (Path(__file__).parents[2] / "docs/code.md").read_text(encoding="utf-8")
    linked = set(re.findall(r"\(\.\./src/rulevec/ttt/(\w+\.py)\)", manual))
    assert {path.name for path in run if path.parent == root / "ttt"} == linked
