import base64
import gzip
import inspect
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import INPUTS, mirror_task, random_model

import rulevec
from rulevec import Embeddings, RulevecError, RulevecWarning, Task
from rulevec.cli.similar import Similar
from rulevec.optim import Optimizing
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import Variant
from rulevec.tools.similar import statistics
from rulevec.tools.similar.public import library_of
from rulevec.ttt.methods import Fitter

A, B, C = (mirror_task(id, seed, side=4) for seed, id in enumerate("abc"))
FEW = {"embed_steps": 2}


def turned(task, id):
    variant = Variant(transpose=True, colours=(0, *range(2, 10), 1))
    return variant.of(Demonstrations.of(task)).as_task(id)


@pytest.fixture
def no_fitting(monkeypatch):
    return lambda: monkeypatch.setattr(Optimizing, "step", lambda *_: pytest.fail("it was fitted"))


@pytest.fixture
def built(tiny, cache):
    """A library of two small sets, which share the task b."""
    rulevec.save_pack([A, B, mirror_task("wide", side=11)], cache / "conceptarc.pack")
    rulevec.save_pack([B, C], cache / "mini-arc.pack")
    with pytest.warns(RulevecWarning, match="lacks 1 task .wide"):
        return rulevec.build_library(tiny, sets=["conceptarc", "mini-arc"], **FEW)


def test_neither_an_id_nor_the_order_of_demonstrations_changes_the_neighbours(tiny):
    other = Task("other", A.train[::-1])
    first, second = (rulevec.similar(tiny, task, **FEW)[task.id] for task in (A, other))
    assert first == second != rulevec.similar(tiny, A, order="given", seed=1, **FEW)["a"]


def test_the_neighbours_are_those_that_a_run_finds(tiny):
    found = rulevec.similar(tiny, A, **FEW)
    of_run = rulevec.embed(tiny, A, **FEW).neighbours(tiny.embeddings)
    assert [replace(n, set=None, relation=None, looks_alike=None) for n in found["a"]] == of_run[
        "a"
    ]


def test_a_library_holds_each_task_once_with_its_sets(tiny, built):
    def sets(among):
        return {n.id: n.set for n in rulevec.similar(tiny, A, among=among, **FEW)["a"]}

    assert sets("all") == {"a": "conceptarc", "b": "conceptarc", "c": "mini-arc"}
    assert sets(["mini-arc", "conceptarc"]) == {"a": "conceptarc", "b": "mini-arc", "c": "mini-arc"}
    assert sets("mini-arc").keys() == {"b", "c"}
    with pytest.raises(RulevecError, match="no arc2/eval to search"):
        sets("arc2/eval")


def test_a_model_without_a_library_searches_its_training_rules(tiny):
    with pytest.warns(RulevecWarning, match=r"no library.*rulevec library"):
        found = rulevec.similar(tiny, A, among="all", **FEW)
    assert found == rulevec.similar(tiny, A, **FEW)


def test_training_rules_that_are_public_tasks_have_their_sets_beside_others(tiny):
    newer = set(rulevec.load_tasks("arc2/clean").ids) - set(rulevec.load_tasks("arc1/train").ids)
    public = {"25ff71a9": "arc1/train", min(newer): "arc2/train"}
    rows = dict(zip([*public, "own"], np.eye(3, tiny.embeddings.width), strict=True))
    model = replace(tiny, embeddings=tiny.embeddings.alike(rows, "pretraining"))
    copy = turned(rulevec.load_tasks("arc1/train")["25ff71a9"], "mine")
    found = {n.id: n for n in rulevec.similar(model, copy, **FEW)["mine"]}
    assert {id: n.set for id, n in found.items()} == public | {"own": "training"}
    assert (found["25ff71a9"].relation, found["own"].looks_alike) == ("copy", None)
    assert found["25ff71a9"].looks_alike > 0.9


def test_a_library_in_a_models_folder_comes_with_it(tiny, built, tmp_path):
    rulevec.save_model(tiny, tmp_path / "model")
    shutil.move(built, tmp_path / "model")
    assert library_of(tiny) is None
    assert list(library_of(rulevec.load_model(tmp_path / "model")).embeddings) == ["a", "b", "c"]


def test_a_task_of_the_library_is_answered_from_it_as_a_fit_would(tiny, built, no_fitting):
    renamed = Task("mine", B.train[::-1])
    fitted = rulevec.similar(tiny, renamed, among="all", on_step=lambda _: None, **FEW)["mine"]
    no_fitting()
    stored = rulevec.similar(tiny, renamed, among="all", **FEW)["mine"]
    assert [(n.id, n.relation) for n in stored] == [(n.id, n.relation) for n in fitted]
    assert [n.similarity for n in stored] == pytest.approx([n.similarity for n in fitted], abs=1e-3)
    assert (stored[0].id, stored[0].relation) == ("b", "copy")
    with pytest.raises(pytest.fail.Exception):
        rulevec.similar(tiny, renamed, among="all", seed=1, **FEW)


def test_a_library_changes_no_default(tiny, built):
    tasks = [A, mirror_task("new", 9)]
    with_library = rulevec.similar(tiny, tasks)
    built.unlink()
    assert with_library == rulevec.similar(tiny, tasks)


def test_a_library_is_built_again_with_other_settings(tiny, built):
    before = library_of(tiny).embeddings
    rulevec.build_library(tiny, sets=["mini-arc"], embed_steps=3)
    library, fitted = library_of(tiny), rulevec.embed(tiny, [B, C], embed_steps=3).embeddings
    assert library.embeddings["c"].vector == pytest.approx(fitted["c"].vector, abs=2e-3)
    assert np.array_equal(library.embeddings["a"].vector, before["a"].vector)
    assert (library.fit_of(A), library.fit_of(C).task) == (None, C)


def test_a_damaged_library_gives_the_answer_and_a_warning(tiny, built):
    built.write_bytes(built.read_bytes()[:-200])
    for among in (None, "all"):
        with pytest.warns(RulevecWarning) as caught:
            assert rulevec.similar(tiny, A, among=among, **FEW)["a"]
        assert "library.npz: damaged" in str(caught[0].message)


def test_a_damaged_library_is_built_again_without_a_fit(tiny, built, no_fitting):
    built.write_bytes(built.read_bytes()[:-200])
    no_fitting()
    with pytest.warns(RulevecWarning):
        rulevec.build_library(tiny, sets=["conceptarc", "mini-arc"], **FEW)
    assert list(library_of(tiny).embeddings) == ["a", "b", "c"]


def test_a_turned_and_recoloured_task_is_a_copy_however_far_its_embedding(tiny, built):
    (found,) = rulevec.similar(tiny, turned(C, "t"), among="all", top=1, by="embedding")["t"]
    assert (found.id, found.relation) == ("c", "copy")


def test_runs_files_and_sets_are_searched_together(tiny, built, tmp_path):
    run = rulevec.embed(tiny, mirror_task("d", 3), out=tmp_path / "run", **FEW)
    rulevec.export_embeddings(run.embeddings, tmp_path / "d.npz")
    among = ["mini-arc", run, tmp_path / "run", str(tmp_path / "d.npz"), run.embeddings]
    found = rulevec.similar(tiny, A, among=among, top=9)["a"]
    names = {"mini-arc", "run", str(tmp_path / "run"), str(tmp_path / "d.npz"), "embeddings"}
    assert {n.set for n in found} == names
    assert len({n.similarity for n in found if n.id == "d"}) == 1
    with pytest.raises(RulevecError, match="only the vectors"):
        rulevec.similar(tiny, A, among=among, by="statistics")


def test_among_many_embeddings_the_nearest_is_the_tasks_own(tiny):
    own = rulevec.embed(tiny, A, order="sorted", **FEW).embeddings
    vectors = np.random.default_rng(0).normal(size=(100_000, 16))
    vectors[777] = own["a"].vector
    many = Embeddings(
        map(str, range(100_000)), vectors, backbone=own.backbone, method="", centre=own.centre
    )
    assert rulevec.similar(tiny, A, among=many, **FEW)["a"][0].id == "777"


def test_pairs_come_once_with_copies_first_and_no_task_meets_itself(tiny, built):
    within = rulevec.similar_pairs(tiny, [A, B, turned(A, "t")])
    assert sorted("".join(sorted(p.a + p.b)) for p in within) == ["ab", "at", "bt"]
    assert ({within[0].a, within[0].b}, within[0].relation) == ({"a", "t"}, "copy")
    between = rulevec.similar_pairs(tiny, [B, C], among="all")
    assert sorted("".join(sorted(p.a + p.b)) for p in between) == ["ab", "ac", "bc"]


def test_embed_and_similar_resume_each_others_runs(tiny, tmp_path, no_fitting):
    rulevec.embed(tiny, A, out=tmp_path / "one", **FEW)
    rulevec.similar(tiny, A, out=tmp_path / "other", **FEW)
    no_fitting()
    assert rulevec.similar(tiny, A, out=tmp_path / "one", **FEW)["a"]
    assert rulevec.embed(tiny, A, out=tmp_path / "other", **FEW).settings["order"] == "sorted"


def test_the_commands_build_and_search(tiny, cache, cli, cli_json, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rulevec.save_pack([A, B], cache / "mini-arc.pack")
    rulevec.save_model(tiny, "model")
    assert cli("library", "--sets", "mini-arc", "--model=model", "--embed-steps=1")[0] == 0
    assert cli("library", "--sets", "mini-arc", "--model=model")[0] == 0
    found = cli_json("similar", "mini-arc:a", "--among", "all", "--model=model")
    assert found["a"][0].items() >= {"id": "a", "set": "mini-arc", "relation": "copy"}.items()
    (pair,) = cli_json("similar", "mini-arc", "--pairs", "--model=model")
    assert {pair["a"], pair["b"]} == {"a", "b"}
    rulevec.embed(tiny, C, out="run", **FEW)
    shutil.move("run", "all")
    found = cli_json("similar", "mini-arc:a", "--among", "all", "--model=model")
    assert [n["id"] for n in found["a"]] == ["c"]


def test_an_interrupted_search_fits_only_what_is_missing(tiny, built, cli, tmp_path, monkeypatch):
    tasks = [A, *(mirror_task(str(n), n, side=3) for n in range(20, 25))]
    rulevec.save_pack(tasks, tmp_path / "tasks.pack")
    rulevec.save_model(tiny, tmp_path / "model")
    fitted, fit = [], Fitter.fit

    def interrupted(self, group, *stages):
        if len(fitted) == 3:
            fitted.append("interrupted")
            raise KeyboardInterrupt
        fitted.extend(task.id for task in group)
        return fit(self, group, *stages)

    monkeypatch.setattr(Fitter, "fit", interrupted)
    command = ["similar", tmp_path / "tasks.pack", "--model", tmp_path / "model"]
    command += ["--embed-steps=2", "--token-budget=1"]
    assert cli(*command)[0] != 0
    assert cli(*command)[0] == cli(*command, "--pairs", "--by=statistics")[0] == 0
    assert sorted(fitted) == ["20", "21", "22", "23", "24", "interrupted"]


def test_a_cache_that_cannot_be_written_gives_the_answer_and_a_warning(
    tiny, cli, tmp_path, monkeypatch
):
    rulevec.save_pack([mirror_task(str(n), n) for n in range(6)], tmp_path / "tasks.pack")
    rulevec.save_model(tiny, tmp_path / "model")
    monkeypatch.setenv("RULEVEC_CACHE", str(tmp_path / "tasks.pack"))
    flags = "--model", tmp_path / "model", "--embed-steps=1"
    status, out, err = cli("similar", tmp_path / "tasks.pack", *flags, "--json")
    assert (status, len(json.loads(out)), "set RULEVEC_CACHE" in err) == (0, 6, True)
    status, _, err = cli("library", *flags, "--sets=arc2/eval")
    assert (status, "cannot write" in err) == (2, True)


def test_a_models_calibration_says_which_rules_are_related(tiny):
    for least, relation in ((-1, "related"), (1.01, "distant")):
        found = rulevec.similar(replace(tiny, calibration={"related": least}), A, **FEW)["a"]
        assert {neighbour.relation for neighbour in found} == {relation}


def test_embeddings_of_another_bundled_model_name_the_model_to_load(tiny):
    with pytest.raises(RulevecError, match=r"load_model\('taught-10m'\)"):
        rulevec.similar(tiny, A, among=rulevec.read_embeddings("mini-arc"))


def test_statistics_are_scaled_by_the_training_tasks_and_ignore_a_turn():
    counts = [statistics.counts(Demonstrations.of(t)) for t in rulevec.load_tasks("arc1/train")]
    assert np.mean(counts, axis=0) == pytest.approx(statistics.USUAL, abs=0.006)
    assert np.std(counts, axis=0) == pytest.approx(statistics.SPREAD, abs=0.006)
    shown = Demonstrations.of(rulevec.load_tasks("arc1/train")["00d62c1b"])
    other = Demonstrations.of(turned(shown.as_task(""), ""))
    assert statistics.statistics(other) == pytest.approx(statistics.statistics(shown), abs=1e-6)


def test_the_bundled_library_holds_every_public_task(bundled, no_fitting):
    library = library_of(bundled)
    sets = ("arc1/train", "arc1/eval", "arc2/train", "arc2/eval", "conceptarc", "mini-arc")
    sizes = [len(library.within([name]).embeddings) for name in sets]
    assert (len(library.embeddings), sizes) == (1456, [400, 400, 1000, 120, 160, 149])
    assert (bundled.folder / "library.npz").stat().st_size < 3e6
    no_fitting()
    (found,) = rulevec.similar(bundled, rulevec.load_tasks("arc1/eval:070dd51e"), top=1).values()
    assert [(n.id, n.set, n.relation) for n in found] == [("40853293", "arc1/train", "copy")]


def test_the_bundled_library_is_what_a_fit_gives_today(bundled):
    task = rulevec.load_tasks("arc1/train")["67a3c6ac"]
    fitted = rulevec.embed(bundled, task, precision="bfloat16")
    (own,) = rulevec.read_embeddings("all").nearest(fitted.embeddings[task.id], 1)
    assert own.similarity == pytest.approx(1, abs=0.01)


def test_gravity_has_a_relative_and_a_new_rule_has_none(cli, cli_json):
    found = cli_json("similar", INPUTS / "other/gravity.json", "--device=cpu")["gravity"]
    assert (found[0]["id"], found[0]["relation"]) == ("1e0a9b12", "related")
    shown = cli("similar", INPUTS / "other/rollcount.json", "--device=cpu")[1]
    assert "no embedding is close" in shown


def test_among_rules_crossed_with_kinds_of_grid_the_nearest_shares_the_rule(bundled):
    tasks = rulevec.load_tasks(INPUTS / "crossed.json")
    run = rulevec.embed(bundled, tasks)
    default = inspect.signature(rulevec.similar).parameters["by"].default

    def sharing(by):
        found = rulevec.similar(bundled, run, among=run, top=2, by=by)
        others = {id: next(n.id for n in two if n.id != id) for id, two in found.items()}
        return sum(id.split("-")[0] == other.split("-")[0] for id, other in others.items())

    assert sharing(default) >= 11 > 3 >= sharing("statistics")
    assert Similar(tasks="").by == default
    by_rule, by_looks = (
        rulevec.similar(bundled, run, among=run, top=15, by=by) for by in (default, "statistics")
    )
    for id in tasks.ids:  # looks rank the neighbours, and never make them related
        assert {(n.id, n.relation) for n in by_rule[id]} == {
            (n.id, n.relation) for n in by_looks[id]
        }
        assert all(n.similarity == n.looks_alike for n in by_looks[id])


def test_every_command_names_the_same_neighbour_with_the_same_figure(
    cli_json, tmp_path, monkeypatch
):
    monkeypatch.setattr("rulevec.tools.report.maps._layout", lambda vectors: vectors[:, :2])
    task, run = tmp_path / "a.pack", tmp_path / "run"
    rulevec.save_pack(Task("a", A.train[:1], A.test), task)
    flags = task, "--device=cpu", "--embed-steps=3", "--views=1"
    first = cli_json("similar", *flags)["a"][0]
    del first["words"], first["other_words"]  # These are of the task itself.
    audited = cli_json("audit", *flags, "--top=200")["a"]
    solved = cli_json("solve", *flags, "--backbone-steps=1", "--turned-views=1", f"--out={run}")
    rulevec.report(run, out=tmp_path / "page.html")
    packed = re.search('id="data">(.*?)<', (tmp_path / "page.html").read_text("utf-8"))[1]
    page = json.loads(gzip.decompress(base64.b64decode(packed)))
    row, *figures = page["maps"][0]["points"][-1]["near"][0]
    drawn = dict(zip(("similarity", "relation", "looks_alike"), figures, strict=True))
    assert first["set"] == "arc1/train"
    run_only = {name: first[name] for name in ("explains", "disguise")}  # solve runs no known rule
    for other in (
        solved["tasks"]["a"]["neighbours"][0] | run_only,
        audited["explanation"]["nearest"],
        next(n for n in audited["nearest"] if n["id"] == first["id"]),
        drawn | {"id": page["rows"][row]["id"], "set": page["rows"][row]["sets"][0]} | run_only,
    ):
        assert other == pytest.approx(first, abs=2e-3)


def test_a_run_is_searched_as_it_is_and_only_with_its_own_model(tiny):
    run = rulevec.embed(tiny, A, **FEW)
    with pytest.raises(RulevecError, match="fitted already"):
        rulevec.similar(tiny, run, embed_steps=3)
    with pytest.raises(RulevecError, match="different backbones"):
        rulevec.similar(random_model(seed=1), run)


def test_a_built_library_adds_to_the_shipped_one_and_replaces_nothing(bundled, cache):
    public = rulevec.load_tasks("arc1/train")["25ff71a9"]
    for name, tasks in (("mini-arc", [A, public]), ("conceptarc", [B])):
        rulevec.save_pack(tasks, cache / f"{name}.pack")
        rulevec.build_library(bundled, sets=[name], **FEW)
    library = library_of(bundled)
    assert (library.sets_of("a", A), library.sets_of("b", B)) == (("mini-arc",), ("conceptarc",))
    shipped = rulevec.read_embeddings("all")[public.id].vector
    assert np.array_equal(library.fit_of(public).vectors[0, 0], shipped)
    assert library.fit_of(A) is None  # It was fitted with other settings.
