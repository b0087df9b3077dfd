import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import BRIEF, FIXTURES, GIVEN, INPUTS, mirror_task

import rulevec
from rulevec import Grid, Pair, Task
from rulevec.cli.main import main
from rulevec.cli.output import show
from rulevec.tools.audit.examine import examine
from rulevec.tools.audit.left_out import Margin, folds_of

SHORT = {"embed_steps": 15, "embed_scale": 1, "views": 2, "backbone_steps": 1}


def test_a_rule_that_the_backbone_was_trained_on_is_known_and_noise_is_not(bundled):
    task = rulevec.load_tasks("arc1/train")["67a3c6ac"]
    found = rulevec.explain(bundled, task, **SHORT | {"embed_steps": 25})
    assert (found.verdict, found.nearest.id) == ("known", task.id)
    noise = Task(
        "noise", [Pair(*g) for g in np.random.default_rng(0).integers(0, 10, (2, 2, 3, 3))]
    )
    unknown = rulevec.explain(bundled, noise, order="given", **SHORT)
    assert (unknown.verdict, any(unknown.held_out)) == ("unfamiliar", False)
    assert unknown.familiarity < 0.2 < 0.9 < found.familiarity
    assert not {"percentile", "parts"} & found.to_json().keys()
    assert unknown.margin < 2 < 20 < found.margin
    assert {each.status for each in unknown.checks.values()} == {"unchecked"}


def test_test_answers_change_no_explanation(tiny):
    task = mirror_task()
    bare = rulevec.explain(tiny, Task("other", task.train, [Pair(task.test[0].input)]), **BRIEF)
    assert rulevec.explain(tiny, task, **BRIEF) == bare


def test_what_a_progress_function_returns_changes_nothing(tiny):
    told = rulevec.explain(tiny, mirror_task(), progress=lambda share: True, **BRIEF)
    assert told == rulevec.explain(tiny, mirror_task(), **BRIEF)


def test_a_shift_is_recognised_until_its_outputs_are_given_to_the_wrong_inputs(untaught):
    inputs = np.random.default_rng(0).integers(1, 10, (3, 4, 4))
    outputs, options = (
        np.roll(inputs, 1, axis=2),
        {"embed_scale": 1, "views": 2, "backbone_steps": 1},
    )
    shift, shuffled = (
        rulevec.explain(untaught, Task("", map(Pair, inputs, ys)), embed_steps=25, **options)
        for ys in (outputs, outputs[[1, 2, 0]])
    )
    assert (shift.verdict, shuffled.verdict) == ("recognised", "unfamiliar")
    assert shift.explained > 0.25 > 0.05 > shuffled.explained


def test_a_margin_is_significant_from_the_chi_squared_quantile_on():
    bits = 5.412 / 2 / np.log(2)  # 2% of one degree of freedom, as only gains count
    assert [Margin(bits + gap, 0).is_significant for gap in (-0.01, 0.01)] == [False, True]


@pytest.mark.parametrize("count", range(2, 14))
def test_each_of_the_first_ten_pairs_is_left_out_once_and_no_fit_is_left_with_none(count):
    folds = folds_of(count)
    assert sorted(n for fold in folds for n in fold) == list(range(min(count, 10)))
    assert all(
        len(fold) < count and n % len(folds) == k for k, fold in enumerate(folds) for n in fold
    )


def test_an_explanation_holds_its_embedding_and_draws_the_fits_wrong_cells(tiny, capsys):
    task = mirror_task()
    found = rulevec.explain(tiny, task, **BRIEF)
    alone = rulevec.adapt(tiny, task, method="embed", **BRIEF).embedding
    np.testing.assert_allclose(found.embedding.vector, alone.vector, atol=1e-4)
    assert found.task == task.without_answers()
    drawn = np.array(task.train[0].output)
    drawn[0, 1] = (drawn[0, 1] + 1) % 10
    found = replace(found, outputs={0: Grid(drawn), 1: task.train[1].output, 2: Grid([[1]])})
    show(*found.display())
    text, page = capsys.readouterr().out, found._repr_html_()
    assert all(f"the fit: {words}" in text for words in ("1 wrong", "right", "wrong size"))
    assert f"{drawn[0, 0]} {drawn[0, 1]}x{drawn[0, 2]}" in text
    assert (page.count("<circle"), '<circle cx="1.5" cy="0.5"' in page) == (1, True)


def test_the_command_explains_a_single_demonstration_and_goes_on_past_a_failure(
    tiny, tmp_path, capsys
):
    (one,) = rulevec.load_tasks(INPUTS / "other/one-demo-one-cell.json")
    rulevec.save_pack([mirror_task("wide", side=11), one], tmp_path / "tasks.pack")
    rulevec.save_model(tiny, tmp_path / "model")
    command = ["explain", f"{tmp_path}/tasks.pack", f"--model={tmp_path}/model", "--embed-steps=2"]
    assert main([*command, "--json"]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["wide"], json.loads(out)[one.id]["held_out"]) == (None, [])
    assert "11×11" in err
    assert main(command) == 0
    assert "not tried, as there is only one" in capsys.readouterr().out


@pytest.mark.parametrize(("sure", "same_as"), [(0, "embed"), (1, "two-step")])
def test_auto_is_embed_when_sure_and_two_step_when_not(tiny, sure, same_as):
    auto, other = (
        rulevec.solve(tiny, mirror_task(), method=method, sure=sure, **BRIEF | GIVEN).results[
            "mirror"
        ]
        for method in ("auto", same_as)
    )
    assert (auto.candidates, auto.losses) == (other.candidates, other.losses)
    assert 0 < sum(candidate.confidence for candidate in auto.candidates[0]) <= 1


def test_auto_spares_the_backbone_stage_for_a_known_rule_alone(bundled):
    known = rulevec.load_tasks("arc1/train")["67a3c6ac"]
    noise = [Pair(*g) for g in np.random.default_rng(0).integers(0, 10, (3, 2, 3, 3))]
    tasks = [known, Task("noise", noise[:2], noise[2:])]
    brief = {"embed_steps": 20, "embed_scale": 1, "backbone_steps": 1, "backbone_scale": 1}
    results = rulevec.solve(bundled, tasks, method="auto", **brief).results.values()
    assert ["backbone" in result.losses for result in results] == [False, True]


def test_the_order_of_the_demonstrations_changes_no_answer_and_no_explanation(tiny):
    task = mirror_task(pairs=5)
    other = Task("reversed", task.train[::-1], task.test)
    one, two = rulevec.solve(tiny, [task, other], **BRIEF).results.values()
    assert (one.losses, one.candidates) == (two.losses, two.candidates)
    first, second = (rulevec.explain(tiny, each, **BRIEF) for each in (task, other))
    assert first == replace(second, outputs={4 - n: x for n, x in second.outputs.items()})
    vector = tiny.embeddings["a"]
    assert rulevec.loss(tiny, vector, task) == rulevec.loss(tiny, vector, other)


def test_the_evidence_on_each_demonstration_is_listed_in_the_tasks_own_order(bundled):
    task = mirror_task()
    train = [Pair(task.test[0].input, [[1]]), *task.train]
    for step in (1, -1):
        found = rulevec.explain(
            bundled,
            Task("", train[::step]),
            start=bundled.embeddings["67a3c6ac"],
            embed_rate=0,
            **SHORT | {"embed_steps": 1},
        )
        assert found.demonstrations[::step] == (False, True, True, True)


def test_an_interrupted_command_goes_on_with_the_next_task(cli, tmp_path, monkeypatch):
    examined = []

    def examine_once(fitter, task, pace):
        examined.append(task.id)
        if len(examined) == 2:
            raise KeyboardInterrupt
        return examine(fitter, task, pace)

    rulevec.save_pack([mirror_task("first"), mirror_task("second", 1)], tmp_path / "t.pack")
    monkeypatch.setattr("rulevec.tools.audit.explain.examine", examine_once)
    flags = ["--model", FIXTURES / "formats/model-2", "--embed-steps=1"]
    assert cli("explain", tmp_path / "t.pack", *flags)[0] == 130
    status, out, _ = cli("explain", tmp_path / "t.pack", *flags)
    assert (status, "first" in out, examined) == (0, True, ["first", "second", "second"])
