import csv
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import FIXTURES, INPUTS, mirror_task

import rulevec
from rulevec import Explanation, Grid, Pair, RulevecError, Task
from rulevec.cli.output import show
from rulevec.engine import processor
from rulevec.storage.codec import decode
from rulevec.tools.audit.audit import load_audit
from rulevec.tools.audit.checks import overall
from rulevec.tools.audit.rivals import known_rules
from rulevec.tools.audit.suspects import only_mistakes
from rulevec.tools.audit.swaps import find_swaps
from rulevec.ttt.rivals import reproduces

A, B = mirror_task("one", 0), mirror_task("two", 1)
WIDE = mirror_task("wide", side=11)
SHORT = {"embed_steps": 15, "embed_scale": 1, "views": 4, "backbone_steps": 1}


@pytest.fixture
def model(tiny, cache):
    """Its library is fitted with other settings than its own, which an audit must not take on."""
    rulevec.save_pack([A, B], cache / "mini-arc.pack")
    rulevec.build_library(tiny, sets=["mini-arc"], embed_steps=1)
    return replace(tiny, defaults={"embed_steps": 2, "views": 2})


def with_typo(task, number):
    cells = np.array(task.train[number].output)
    cells[1, 2] = (cells[1, 2] + 1) % 10
    pairs = [Pair(p.input, cells) if n == number else p for n, p in enumerate(task.train)]
    return Task(task.id, pairs, task.test)


def test_a_mirror_and_a_half_turn_are_rivals(bundled, capsys):
    (task,) = rulevec.load_tasks(INPUTS / "other/ambiguous.json")
    found, grid = rulevec.explain(bundled, task, **SHORT), np.array(task.test[0].input)
    answers = [rival.grid.tolist() for rival in found.rivals]
    assert found.ambiguous
    assert grid[:, ::-1].tolist() in answers
    assert grid[::-1, ::-1].tolist() in answers
    assert decode(Explanation, found.to_json()) == found
    show(*found.display())
    for page in (capsys.readouterr().out, found._repr_html_()):
        assert all(f"like {rival.nearest.id}" in page for rival in found.rivals)


def test_a_typo_is_named_by_its_cell_and_a_plain_mirror_has_no_rival(bundled):
    task = mirror_task(side=4, pairs=4)
    found = rulevec.explain(bundled, with_typo(task, 3), **SHORT)
    ((cell,),) = (suspect.cells for suspect in found.suspects if suspect.demonstration == 3)
    assert (cell.row, cell.column, cell.expected) == (1, 2, task.train[3].output[1][2])
    assert (len(found.suspects), found.ambiguous) == (1, False)
    assert decode(Explanation, found.to_json()) == found


def test_a_swapped_pair_is_named(bundled):
    (task,) = rulevec.load_tasks(INPUTS / "more/swapped-pair.json")
    found = rulevec.audit(bundled, task, **SHORT | {"embed_steps": 30})[task.id]
    assert found.checks["swapped"].details == ("train[2] runs from its output to its input",)
    assert (found.explanation.swapped, found.explanation.suspects) == ((2,), ())


@pytest.mark.parametrize(("is_own_inverse", "swapped"), [(False, [0]), (True, [])])
def test_no_swap_is_named_by_a_rule_that_is_its_own_inverse(is_own_inverse, swapped):
    first, *others = [(Grid([[n]]), Grid([[n + 5]])) for n in range(3)]
    rule = dict([first[::-1], *others, *(pair[::-1] for pair in others if is_own_inverse)])
    fit = SimpleNamespace(predict=lambda x: [SimpleNamespace(grid=rule.get(x))])
    assert find_swaps([(fit, pair) for pair in (first, *others)]) == swapped


@pytest.mark.parametrize(
    ("source", "seed"),
    [("clean-transpose.json", 0), ("benchmark.json:outline", 1), ("benchmark.json:cumsum", 0)],
)
def test_a_clean_task_is_not_accused(bundled, source, seed):
    tasks = rulevec.load_tasks(f"{INPUTS}/rules/{source}")
    (found,) = rulevec.audit(bundled, tasks, seed=seed, answers=True).values()
    assert [detail for check in found.checks.values() for detail in check.details] == []


def test_a_task_that_changes_nothing_takes_no_known_rule_as_a_rival(bundled):
    grid = [[1, 2, 1], [3, 0, 3]]  # which a mirror leaves as it is
    task, mirror = rulevec.Task("same", [rulevec.Pair(grid, grid)]), bundled.embeddings["67a3c6ac"]
    fit = rulevec.adapt(bundled, task, method="embed", start=mirror, embed_steps=1, embed_rate=0)
    assert (reproduces(fit, fit.pairs), known_rules(None, fit)) == (True, [])


@pytest.mark.parametrize(
    ("wrong", "doubted", "named"),
    [
        ([], [], []),
        ([(0, 0, 1)], [(0, 0, 1)], [1]),
        ([(0, 0, 1)], [], []),
        ([(0, 0, 1), (0, 0, 2)], [(0, 0, 1)], []),
        ([(0, 0, 1), (1, 0, 2)], [(0, 0, 1)], []),  # a mistake in another demonstration
    ],
)
def test_a_cell_is_named_only_by_a_fit_that_has_all_the_rest_right(wrong, doubted, named):
    answers, blank = np.zeros((2, 1, 4), int), Grid([[0] * 4])
    for place in wrong:
        answers[place] = 1
    found = only_mistakes([(blank, blank)] * 2, np.eye(10)[answers], set(doubted))
    assert [cell.column for cell in (found.cells if found else ())] == named


def test_a_backbone_stage_finds_a_typo_in_a_rule_that_the_frozen_one_cannot_carry_out(untaught):
    inputs = np.random.default_rng(0).integers(1, 10, (3, 4, 4))
    task = with_typo(Task("shift", map(Pair, inputs, np.roll(inputs, 1, axis=2))), 0)
    trained = []
    found = rulevec.explain(untaught, task, embed_scale=1, views=4, on_step=trained.append)
    assert "backbone" in {step.stage for step in trained}
    assert [(s.demonstration, c.row, c.column) for s in found.suspects for c in s.cells] == [
        (0, 1, 2)
    ]


def test_a_wrong_answer_is_found_only_on_request_and_without_another_fit(bundled, tmp_path):
    sound = mirror_task(side=4)
    (test,) = sound.test
    first = rulevec.audit(bundled, sound, out=tmp_path)["mirror"]
    assert (first.explanation.verdict, "suspect answers" in first.checks) == ("known", False)

    def checked(answer):
        task = Task("mirror", sound.train, [Pair(test.input, answer)])
        found = rulevec.audit(bundled, task, out=tmp_path, answers=True, on_step=pytest.fail)
        assert load_audit(tmp_path, bundled, 3)[1]["mirror"].checks == found["mirror"].checks
        return found["mirror"].checks["suspect answers"]

    right, typo = np.array(test.output), with_typo(Task("", [test]), 0).train[0].output
    assert checked(right).status == "passed"
    assert checked(typo).details[0].startswith("test[0].output: row 1, column 2")
    assert checked(right[1:]).details == ("test[0].output: its size is 3×4, expected 4×4",)
    assert {checked(x).status for x in (test.input, right[::-1], 0 * right)} == {"found"}


def test_no_answer_to_an_ambiguous_task_is_accused(bundled, tmp_path):
    (task,) = rulevec.load_tasks(INPUTS / "other/ambiguous.json")
    grid = np.array(task.test[0].input)
    for answer in (grid[:, ::-1], grid[::-1, ::-1]):
        either = Task("either", task.train, [Pair(grid, answer)])
        checks = rulevec.audit(bundled, either, out=tmp_path, answers=True, **SHORT)[
            "either"
        ].checks
        assert (checks["ambiguous"].status, checks["suspect answers"].details) == ("found", ())


def test_an_accusation_that_an_earlier_version_stored_opens_but_is_examined_anew(model, tmp_path):
    rulevec.audit(model, [A, B], out=tmp_path)
    for path in (tmp_path / "tasks").iterdir():
        stored = json.loads(path.read_text()) | {"version": 2}
        stored["explanation"]["swapped"] = [0] if stored["id"] == "two" else []
        path.write_text(json.dumps(stored))
    assert load_audit(tmp_path, model, 1)[1]["two"].checks["swapped"].status == "found"
    steps = []
    found = rulevec.audit(model, [A, B], out=tmp_path, on_step=steps.append)
    assert ({step.task for step in steps}, found["two"].explanation.swapped) == ({"two"}, ())


def test_audit_3_and_finding_3_open_and_resume(tmp_path):
    folder = shutil.copytree(FIXTURES / "formats/audit-3", tmp_path / "audit")
    bundled = rulevec.load_model("arc1-10m", device="cpu")
    (kept,) = load_audit(folder, bundled, 3)[1].values()
    again = rulevec.audit(bundled, mirror_task(), out=folder, answers=True, on_step=pytest.fail)
    assert again["mirror"] == kept
    assert (kept.explanation.answers[0].agreement, overall(kept.checks)) == (1, "passed")


def test_an_audit_resumes_in_its_own_precision(model, tmp_path, monkeypatch):
    monkeypatch.setattr(processor, "_LARGE", 0)
    monkeypatch.setattr(processor, "has_bfloat16", lambda: True)
    rulevec.audit(model, A, out=tmp_path, precision="float32")
    resumed = rulevec.audit(model, [A, B], out=tmp_path)["two"].explanation
    alone = {p: rulevec.explain(model, B, precision=p) for p in ("float32", "auto")}
    assert alone["float32"].agreement == resumed.agreement != alone["auto"].agreement


def test_a_near_copy_says_what_differs_and_is_no_suspect(model):
    public = rulevec.load_tasks("arc1/train")["00d62c1b"]
    with pytest.warns(rulevec.RulevecWarning):
        (found,) = rulevec.audit(model, with_typo(Task("mine", public.train[:4]), 0)).values()
    assert found.checks["public copy"].details == (
        "a copy of arc1/train:00d62c1b",
        "train[0] of mine differs from train[0] of 00d62c1b in output row 1, column 2",
        "only 00d62c1b has train[4], test[0]",
    )
    assert found.checks["suspect cells"].status == "unchecked"


def test_an_audit_finds_copies_and_says_what_similar_and_explain_say(model):
    new = mirror_task("new", 5)
    tasks = [Task("mine", B.train[::-1]), new, Task("again", new.train), WIDE]
    found = rulevec.audit(model, tasks)
    assert [each.public_copies for each in found.values()] == [("mini-arc:two",), (), (), ()]
    assert [[o.b for o in a.copies_within] for a in found.values()] == [[], ["again"], ["new"], []]
    assert ("11×11" in found["wide"].error, found["wide"].explanation) == (True, None)
    near = rulevec.similar(model, new, among="all")["new"]
    assert [(n.id, pytest.approx(n.similarity, abs=1e-4)) for n in found["new"].nearest] == [
        (n.id, n.similarity) for n in near
    ]
    assert found["new"].explanation == rulevec.explain(model, new)


def test_an_audit_resumes_and_redoes_only_what_was_changed(model, tmp_path):
    first, steps = rulevec.audit(model, [A, B], out=tmp_path), []
    other_answer = Task("one", A.train, [Pair(A.test[0].input, [[1]])])
    again = rulevec.audit(model, [other_answer, B], out=tmp_path, on_step=steps.append)
    assert (again["one"].explanation, again["two"]) == (first["one"].explanation, first["two"])
    assert not steps
    rulevec.audit(model, [A, with_typo(B, 0)], out=tmp_path, on_step=steps.append)
    assert {step.task for step in steps} - {*model.embeddings} == {"two"}
    with pytest.raises(RulevecError, match=r"seed 0 \(now 1\)"):
        rulevec.audit(model, [A], out=tmp_path, seed=1)


def test_a_findings_path_leads_from_the_mean_to_its_embedding(model, tmp_path):
    rulevec.audit(model, [mirror_task(str(n), n) for n in range(3)], out=tmp_path, starts=6)
    for finding in load_audit(tmp_path, model, 1)[0].values():
        assert finding.path[0] == pytest.approx(model.embeddings.centre, abs=1e-3)
        assert finding.path[-1] == pytest.approx(finding.vectors[0, -1], abs=1e-3)


def test_workers_give_the_audit_of_one_process(model):
    pytest.importorskip("distributed")
    spread, alone = (rulevec.audit(model, [A, B, WIDE], workers=n) for n in (1, 0))
    for id, each in alone.items():
        assert (spread[id].error, [n.id for n in spread[id].nearest]) == (
            each.error,
            [n.id for n in each.nearest],
        )
    assert spread["one"].explanation.agreement == pytest.approx(alone["one"].explanation.agreement)


def test_the_command_writes_a_table_in_which_an_id_stays_text(model, cli, cli_json, tmp_path):
    rulevec.save_model(model, tmp_path / "model")
    rulevec.save_pack([Task("=1+[b]", A.train), WIDE], tmp_path / "tasks.pack")
    command = ["audit", tmp_path / "tasks.pack", "--model", tmp_path / "model"]
    status, out, err = cli(*command, "--csv", tmp_path / "audit.csv")
    assert (status, "=1+[b]: a copy of mini-arc:one" in out, "'wide'" in err) == (0, True, True)
    first, second = csv.DictReader((tmp_path / "audit.csv").read_text("utf-8").splitlines())
    assert (first["id"], first["relation"], first["ambiguous"]) == ("'=1+[b]", "copy", "False")
    assert (first["check_public_copy"], first["check_repeat"]) == ("found", "passed")
    assert (first["check_suspect_cells"], "Replace the task" in first["remedies"]) == (
        "unchecked",
        True,
    )
    assert "need a look: 1 of 2. Partly unchecked: 1. All passed: 0." in out
    assert "11×11" in second["error"]
    assert cli_json(*command)["=1+[b]"]["explanation"]["suspects"] == []
    assert cli(*command, "--csv", tmp_path / "tasks.pack")[0] == 2


def test_a_pair_is_a_copy_whichever_side_has_it_as_a_test(model, tmp_path):
    public, own = rulevec.load_tasks("arc1/train")["0d3d703e"], mirror_task("", 7, side=6)
    telling = rulevec.load_tasks("arc1/train")["00d62c1b"]
    tasks = [
        Task("tests a demonstration", mirror_task("", 5).train, telling.train[1:2]),
        Task("shows a test", [*mirror_task("", 6).train, *telling.test]),
        Task("whole", public.train),
        Task("first", own.train),
        Task("second", mirror_task("", 8).train, own.train[:1]),
    ]
    with pytest.warns(rulevec.RulevecWarning):
        found = rulevec.audit(model, tasks, out=tmp_path)
    copies = [each.public_copies for each in found.values()]
    assert copies == [("arc1/train:00d62c1b",)] * 2 + [("arc1/train:0d3d703e",), (), ()]
    assert [each.b for each in found["second"].copies_within] == ["first"]
    kept, recorded = load_audit(tmp_path, model, 1)
    assert [recorded[id].public_copies for id in found] == copies
    assert not any(pair.output for finding in kept.values() for pair in finding.task.test)


def test_a_folder_is_of_the_latest_set_and_keeps_the_work_on_the_others(model, tmp_path):
    def stop(*_):
        raise KeyboardInterrupt

    def current():
        return list(load_audit(tmp_path, model, 1)[0])

    rulevec.audit(model, [A, B], out=tmp_path)
    rulevec.audit(model, [B], out=tmp_path)
    assert current() == ["two"]
    with pytest.raises(KeyboardInterrupt):
        rulevec.audit(model, [A, with_typo(B, 0)], out=tmp_path, progress=stop)
    assert current() == ["one"]
    rulevec.audit(model, [A, B], out=tmp_path, on_step=pytest.fail)
    assert current() == ["one", "two"]


def test_the_table_replaces_only_an_earlier_one_and_says_so_before_any_work(model, cli, tmp_path):
    rulevec.save_model(model, tmp_path / "model")
    rulevec.save_pack([mirror_task(str(n), n) for n in range(4)], tmp_path / "tasks.pack")
    command = ["audit", tmp_path / "tasks.pack", "--model", tmp_path / "model", "--csv"]
    (labels := tmp_path / "labels.csv").write_text("id,label\none,mirror\n")
    status, _, err = cli(*command, labels)
    assert (status, len(err.splitlines()), labels.read_text()) == (2, 1, "id,label\none,mirror\n")
    for _ in range(2):
        status, _, err = cli(*command, tmp_path / "audit.csv")
        assert (status, "keeping the work in" in err) == (0, True)
