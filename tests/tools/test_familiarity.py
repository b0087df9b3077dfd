import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import FIXTURES, INPUTS, mirror_task

import rulevec
from rulevec import Explanation, Grid, Pair, RulevecError, Task
from rulevec.cli.output import show
from rulevec.engine.packed import PackedPasses, tokens_of
from rulevec.runner.store import Store
from rulevec.storage.codec import decode
from rulevec.tasks.roles import guess_colours, roles_of
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import SYMMETRIES, Variant
from rulevec.tools.audit.audit import load_audit
from rulevec.tools.similar.files import read_library
from rulevec.tools.similar.library import Surveyed
from rulevec.tools.similar.surveys import SURVEY
from rulevec.ttt.trials import Trial, Trials

FORMATS, SOLVERS = FIXTURES / "formats", Path(__file__).parents[2] / "examples/solvers"
BENCHMARK = rulevec.load_tasks(INPUTS / "rules/benchmark.json")
SHORT = {"embed_steps": 15, "embed_scale": 1, "views": 4, "backbone_steps": 1}
RECOLOURED = (0, 2, 3, 4, 5, 6, 7, 8, 9, 1)


def disguised(task, variant):
    return variant.of(Demonstrations.of(task)).as_task(task.id)


def refuse_passes(monkeypatch):
    monkeypatch.setattr(PackedPasses, "_packed", lambda *_: pytest.fail("the backbone ran"))


def test_a_disguise_is_said_as_it_acts():
    grid = np.arange(6).reshape(2, 3)
    acts = {
        "": grid,
        "mirrored left to right": np.fliplr(grid),
        "mirrored top to bottom": np.flipud(grid),
        "turned by a half": np.rot90(grid, 2),
        "transposed": grid.T,
        "turned a quarter clockwise": np.rot90(grid, -1),
        "turned a quarter anticlockwise": np.rot90(grid),
        "mirrored about the rising diagonal": np.rot90(grid, 2).T,
    }
    assert {s.in_words(): s.apply(Grid(grid)) for s in SYMMETRIES} == {
        words: Grid(cells) for words, cells in acts.items()
    }
    assert Variant(True, colours=RECOLOURED).in_words({2}) == "transposed, with red for blue"


def test_the_colours_roles_give_a_recolouring_away():
    shown = Demonstrations.of(rulevec.load_tasks("arc1/train")["00d62c1b"])
    hidden = Variant(True, colours=RECOLOURED).of(shown)
    colours = guess_colours(roles_of(shown.pairs), roles_of(hidden.pairs))
    assert (colours[0], colours[3], colours[4]) == (0, 4, 5)


def test_a_rule_explains_its_task_only_in_the_right_disguise(bundled):
    variant = Variant(transpose=True, colours=RECOLOURED)
    task = disguised(rulevec.load_tasks("arc1/train")["25ff71a9"], variant)
    trials = Trials.of(
        PackedPasses(bundled.backbone, bundled.canvas), Demonstrations.of(task).pairs
    )
    plain = Trial("shift", bundled.embeddings[task.id].vector)
    right = replace(plain, disguise=variant)
    assert (trials.is_right(right), trials.is_right(plain)) == (True, False)
    assert trials.explained(right) > 0.95 > 0.3 > trials.explained(plain)


def test_similar_names_a_turned_rule_and_a_recoloured_one(bundled):
    tasks = [
        disguised(BENCHMARK["gravity"], SYMMETRIES[4]),
        disguised(BENCHMARK["by_size"], Variant(colours=RECOLOURED)),
    ]
    found = rulevec.similar(bundled, tasks)
    fallen = found["gravity"][0]
    assert (fallen.id, fallen.relation) == ("1e0a9b12", "related")
    assert fallen.disguise in ("transposed", "turned a quarter anticlockwise")
    # Another training task paints by the order of the sizes, and explains this one as well.
    (painted,) = (each for each in found["by_size"][:2] if each.id == "6e82a1ae")
    assert (
        painted.disguise == "with red for blue, green for red, yellow for green, magenta for grey"
    )
    assert min(fallen.explains, painted.explains) > 0.8


def test_a_quarter_turn_is_known_and_life_and_running_sums_are_unfamiliar(bundled, capsys):
    inputs = np.random.default_rng(0).integers(0, 10, (3, 4, 4))
    turn = rulevec.explain(bundled, Task("turn", [Pair(x, np.rot90(x)) for x in inputs]), **SHORT)
    assert (turn.verdict, turn.rules[0].rule, turn.familiarity > 0.9) == ("known", "ed36ccf7", True)
    assert [grids[-1] for grids in turn.steps.values()] == [Grid(np.rot90(x)) for x in inputs]
    for id in ("life", "cumsum"):
        found = rulevec.explain(bundled, BENCHMARK[id], embed_scale=1, views=4)
        assert (found.verdict, found.rules, found.named) == ("unfamiliar", (), [])
        assert found.familiarity < 0.5
    show(*turn.display())
    shown = capsys.readouterr().out
    assert shown.index("known:") < shown.index("the rule: right") < shown.index("familiarity to")


def test_two_known_rules_are_named_in_their_order(bundled, capsys):
    first = rulevec.load_tasks("arc1/train")["25d8a9c8"]
    task = Task("two", [Pair(p.input, np.rot90(p.output)) for p in first.train])
    found = rulevec.explain(bundled, task, **SHORT)
    assert (found.verdict, len(found.rules)) == ("composed", 2)
    assert first.id in [each.rule for each in found.rules]
    assert [grids[1] for grids in found.steps.values()] == [pair.output for pair in task.train]
    assert decode(Explanation, found.to_json()) == found
    show(*found.display())
    assert "the second: right" in capsys.readouterr().out


@pytest.mark.parametrize("side", [3, 7])
def test_the_search_costs_no_more_passes_than_twice_the_fit(bundled, monkeypatch, side):
    """A pass with a gradient counts twice, and any pass costs as much as 60 tokens more."""
    costs, packed = [], PackedPasses._packed

    def counted(self, embeddings, batch, *rest):
        tokens = tokens_of(self.backbone, self.canvas, batch.samples).sum()
        costs.append((1 + embeddings.requires_grad) * (60 + tokens))
        return packed(self, embeddings, batch, *rest)

    monkeypatch.setattr(PackedPasses, "_packed", counted)
    task, totals = mirror_task(side=side), []
    for start in ("mean", "search"):
        costs.clear()
        rulevec.embed(bundled, task, start=start)
        totals.append(sum(costs))
    assert totals[0] < totals[1] < 2.4 * totals[0]


def test_a_searched_start_solves_a_turn_that_the_mean_misses(bundled):
    *grids, test = np.random.default_rng(0).integers(0, 10, (4, 4, 4))
    task = Task("turn", [Pair(x, np.rot90(x)) for x in grids], [Pair(test, np.rot90(test))])
    solved = [
        rulevec.solve(bundled, task, method="embed", start=start, embed_steps=10).results["turn"]
        for start in ("mean", "search")
    ]
    assert [each.solved for each in solved] == [False, True]
    assert (len(solved[1].losses["embedding"]), solved[1].steps_left_out) == (15, 0)
    with pytest.raises(RulevecError, match="depth of 1"):
        rulevec.embed(bundled, task, start="search", depth=2)


def test_a_rival_gives_the_second_attempt_also_after_saving(bundled, tmp_path, monkeypatch):
    (task,) = rulevec.load_tasks(INPUTS / "other/ambiguous.json")
    mirror, half = (
        bundled.as_chain(bundled.embeddings[id], "")[None] for id in ("67a3c6ac", "3c9b0459")
    )
    monkeypatch.setattr("rulevec.ttt.methods.first_vectors", lambda *_: mirror.clone())
    monkeypatch.setattr("rulevec.ttt.starts.known_start", lambda _: half.clone())
    fit = rulevec.adapt(bundled, task, method="embed", start="search", embed_steps=1, embed_rate=0)
    grid = np.array(task.test[0].input)
    ranked = fit.predict(grid)
    assert {each.grid for each in ranked} == {Grid(grid[:, ::-1]), Grid(grid[::-1, ::-1])}
    assert [each.votes for each in ranked] == [5, 3]
    rulevec.save_fitted(fit, tmp_path / "fit.safetensors")
    assert rulevec.load_fitted(tmp_path / "fit.safetensors").predict(grid) == ranked


def test_a_public_sets_familiarity_is_read_and_is_what_a_search_gives(bundled, monkeypatch):
    task = rulevec.load_tasks("arc1/eval")["00576224"]
    anew = rulevec.familiarity(bundled, task, on_step=lambda _: None)
    refuse_passes(monkeypatch)
    for name in ("arc1/eval", "arc2/eval"):
        tasks = rulevec.load_tasks(name)
        found = rulevec.familiarity(bundled, tasks)
        assert (tuple(found), found.model) == (tasks.ids, "taught-10m")
    assert rulevec.familiarity(bundled, task) == pytest.approx(anew, abs=0.1)


def test_an_audits_folder_is_searched_with_its_own_fits(tiny, cli_json, tmp_path, monkeypatch):
    rulevec.save_model(tiny, tmp_path / "model")
    with pytest.warns(rulevec.RulevecWarning):
        audit = rulevec.audit(tiny, mirror_task(), out=tmp_path / "audit", embed_steps=3, seed=5)
    refuse_passes(monkeypatch)
    found = cli_json("similar", tmp_path / "audit", "--model", tmp_path / "model")["mirror"]
    assert found[0]["similarity"] == pytest.approx(audit["mirror"].nearest[0].similarity)
    among = rulevec.similar(tiny, tmp_path / "audit", among=tmp_path / "audit")["mirror"]
    assert [(each.id, each.relation) for each in among] == [("mirror", "copy")]


def test_an_interrupted_search_of_the_known_rules_resumes(tiny, tmp_path, monkeypatch):
    tasks = [mirror_task(str(n), n) for n in range(3)]
    first = rulevec.familiarity(tiny, tasks, out=tmp_path / "run", embed_steps=2)
    refuse_passes(monkeypatch)
    assert rulevec.familiarity(tiny, tasks, out=tmp_path / "run", embed_steps=2) == first


def test_an_earlier_finding_keeps_its_parts_and_its_known_becomes_reachable():
    (finding,), _ = (
        x.values() for x in load_audit(FORMATS / "audit-3", rulevec.load_model("arc1-10m"), 1)
    )
    (path,) = (FORMATS / "audit-3/tasks").iterdir()
    stored, opened = json.loads(path.read_text())["explanation"], finding.explanation.to_json()
    assert (stored["verdict"], opened["verdict"], opened["familiarity"]) == (
        "known",
        "reachable",
        None,
    )
    assert (opened["parts"], opened["percentile"]) == (stored["parts"], stored["percentile"])
    assert "reachable" in finding.explanation._repr_html_()


def test_finding_4_keeps_its_known_rule_and_resumes(bundled, tmp_path):
    folder = shutil.copytree(FORMATS / "audit-3-finding-4", tmp_path / "audit")
    (kept,) = rulevec.audit(bundled, mirror_task(pairs=2), out=folder, on_step=pytest.fail).values()
    assert (kept.explanation.verdict, kept.explanation.rules[0].rule) == ("known", "67a3c6ac")
    assert (kept.nearest[0].explains > 0.9, kept.explanation.familiarity > 0.9) == (True, True)


def test_library_3_and_survey_1_keep_the_matches_and_the_familiarity():
    stored = read_library(FORMATS / "library-3.npz").fit_of(mirror_task(pairs=2))
    (kept,) = Store(FORMATS / "survey-1", SURVEY).read(Surveyed.from_json).results.values()
    assert (stored.matches, stored.familiarity) == (kept.matches, kept.familiarity)
    assert (kept.matches[0].rule, kept.familiarity > 0.9) == ("67a3c6ac", True)


def judged(sizes, values, solved):
    tasks = [
        Task(str(n), [Pair(*np.zeros((2, s, s), int))], [Pair([[0]], [[1]])])
        for n, s in enumerate(sizes)
    ]
    given = {t.id: [{"attempt_1": [[int(won)]]}] for t, won in zip(tasks, solved, strict=True)}
    by = {task.id: float(value) for task, value in zip(tasks, values, strict=True)}
    return rulevec.score(given, tasks, by=by).familiarity


def test_a_slope_that_only_the_size_of_the_grids_makes_is_not_significant():
    rng = np.random.default_rng(0)
    sizes = rng.integers(3, 31, 400)
    values = (1 - sizes / 35 + rng.normal(0, 0.12, 400)).clip(0, 1)
    by_size, by_rule = (
        [judged(sizes, values, rng.random(400) < chances) for _ in range(5)]
        for chances in (1 - sizes / 32, values)
    )
    for found in by_size + by_rule:
        assert [len(each.ids) for each in found.quartiles] == [100] * 4
        assert found.quartiles[-1].accuracy.low > found.quartiles[0].accuracy.high
    assert np.median([each.p_value for each in by_size]) > 0.1
    assert np.median([each.p_value for each in by_rule]) < 0.001
    assert np.mean([each.slope for each in by_rule]) == pytest.approx(100, abs=25)


def test_too_few_tasks_or_equal_outcomes_show_no_slope_and_bad_values_are_refused():
    assert (
        judged([3], [0.5], [True]).p_value
        == judged([3] * 9, np.linspace(0, 1, 9), [1] * 9).p_value
        == 1
    )
    with pytest.raises(RulevecError, match="from 0 to 1"):
        judged([3], [np.nan], [True])


def test_the_commands_judge_by_familiarity_and_search_each_task_once(
    tiny, cli, cli_json, tmp_path, monkeypatch
):
    a, b, tasks = (SOLVERS / f"{name}.json" for name in ("memoriser", "reasoner", "benchmark"))
    (labels := tmp_path / "labels.json").write_text(json.dumps({"life": "odd", "crop": "usual"}))
    rulevec.save_model(replace(tiny, defaults={"embed_steps": 1}), tmp_path / "model")
    model = f"--model={tmp_path}/model"
    both = cli_json(
        "compare", a, b, "--tasks", tasks, "--by=familiarity", "--labels", labels, model
    )
    assert both["labels"]["odd"]["only_b"] + both["labels"]["usual"]["only_a"] == ["life", "crop"]
    found = both["familiarity"]
    assert found["slope"] == pytest.approx(found["a"]["slope"] - found["b"]["slope"])

    refuse_passes(monkeypatch)  # the cache has the values now
    assert cli_json("score", a, tasks, "--by=familiarity", model)["familiarity"] == found["a"]
    status, out, _ = cli("score", a, tasks, "--plot", tmp_path / "plot.pdf", model)
    assert (status, f"{found['model']} was trained on" in out) == (0, True)
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")
    for wrong in (["--plot", labels], [model]):
        assert cli("score", a, tasks, *wrong)[0] == 2


def test_the_other_bundled_model_keeps_its_library_with_the_tasks_summaries(untaught, monkeypatch):
    refuse_passes(monkeypatch)
    task = rulevec.load_tasks("arc1/eval:070dd51e")
    (found,) = rulevec.similar(untaught, task, among="arc1/eval", top=1)["070dd51e"]
    assert (found.relation, found.similarity, found.explains) == ("copy", pytest.approx(1), None)
