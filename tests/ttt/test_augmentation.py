import numpy as np
import pytest
from helpers import fit, mirror_task, state
from hypothesis import given
from strategies import any_variant

import rulevec
from rulevec import Grid, Pair, Task
from rulevec.tasks.variants import SYMMETRIES
from rulevec.ttt import augmentation, backbone_stage

TRUTH = np.array([[1, 2, 3], [4, 5, 6]])


@given(any_variant, any_variant)
def test_two_variants_compose(first, second):
    assert first.then(second).apply(Grid(TRUTH)) == second.apply(first.apply(Grid(TRUTH)))


def test_the_groups_of_symmetries_are_closed():
    for group in ({SYMMETRIES[n] for n in numbers} for numbers in augmentation.SUBGROUPS):
        assert {a.then(b) for a in group for b in group} == group


@pytest.mark.parametrize("share", [0.1, 1.0])
def test_the_share_of_augmented_pairs_never_exceeds_the_setting(tiny, monkeypatch, share):
    def changed(sample, variant):
        counts[-1] += 1
        return sample

    counts = [0]
    monkeypatch.setattr(backbone_stage, "changed", changed)
    options = {"backbone_steps": 20, "backbone_batch": 20, "backbone_augment": share}
    fit(tiny, on_step=lambda step: counts.append(0), **options)
    assert np.mean(counts[-16:-1]) / 20 == pytest.approx(share, abs=0.05)


def test_the_number_of_views_does_not_change_the_training(tiny):
    some, none = (fit(tiny, backbone_steps=8, turned_views=count) for count in (4, 0))
    assert state(some) == state(none)


def test_turned_views_are_turned_back_and_keep_to_the_rules_symmetries(bundled):
    task = mirror_task(side=3)
    task = Task(
        "wide", [Pair(np.asarray(p.input)[:2], np.asarray(p.output)[:2]) for p in task.train]
    )
    fitted = rulevec.adapt(bundled, task, embed_scale=1, backbone_steps=12, turned_views=16)
    (kept,) = fitted.stages[-1].kept
    assert {SYMMETRIES[number].transpose for number in kept.symmetries[1:]} == {False}
    seen = [view for view in fitted.views(TRUTH) if view.stage == "backbone"]
    assert sum(grid == Grid(TRUTH[:, ::-1]) for grid, _, _ in seen) >= 12
    assert fitted.predict(TRUTH)[0].grid == Grid(TRUTH[:, ::-1])


def test_the_backbone_drops_a_symmetry_that_the_embedding_could_not_judge(untaught):
    task = rulevec.load_tasks("arc1/eval")["00576224"]  # every other row of its tiles is mirrored
    first, again = (
        rulevec.adapt(untaught, task, embed_steps=5, backbone_steps=steps).stages[-1]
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
