import errno
import json
import os
import shutil

import numpy as np
import pytest
from helpers import BRIEF, FIXTURES, GIVEN, INPUTS, files_of, mirror_task, random_model

import rulevec
from rulevec import Pair, RulevecError, RulevecWarning, Task, load_run
from rulevec.runner import worker
from rulevec.runner.folder import open_run
from rulevec.ttt.settings import Settings

TASKS = [mirror_task(id, seed) for seed, id in enumerate("abc")]
WIDE = mirror_task("wide", side=11)


def solve(model, tasks=TASKS, **options):
    return rulevec.solve(model, tasks, **BRIEF | options)


def test_the_bundled_model_solves_an_unseen_task_and_names_its_rule(bundled):
    task = rulevec.load_tasks("arc1/eval")["27f8ce4f"]
    fitted = rulevec.adapt(bundled, task, method="embed")
    assert fitted.predict(task.test[0].input)[0].grid == task.test[0].output
    assert bundled.embeddings.nearest(fitted.embedding, k=5)[0].id == "c3e719e8"


@pytest.mark.parametrize("method", ["embed", "full", "two-step"])
def test_neither_answers_nor_ids_change_a_prediction(bundled, method):
    task = mirror_task()
    misled = Task("other", task.train, [Pair(task.test[0].input, np.ones((40, 40)))])
    results = [
        solve(bundled, given, method=method, backbone_scale=2).results[given.id].candidates
        for given in (task, task.without_answers(), misled)
    ]
    assert results[0][0]
    assert results[0] == results[1] == results[2]


def test_a_run_folder_holds_all_that_was_found(bundled, tmp_path):
    run = solve(bundled, TASKS[:2], method="embed", variants=7, embed_scale=1, out=tmp_path)
    stored = load_run(tmp_path)
    for id, result in run.results.items():
        for name in ("task", "candidates", "variants", "losses", "error"):
            assert getattr(stored.results[id], name) == getattr(result, name)
        assert np.array_equal(stored.results[id].vectors, result.vectors)
    assert json.loads((tmp_path / "submission.json").read_text()) == run.submission()
    assert rulevec.score(tmp_path, TASKS) == rulevec.score(run, TASKS)


def test_a_seed_repeats_a_run_byte_for_byte(tiny, tmp_path):
    for name in ("first", "second"):
        solve(tiny, out=tmp_path / name, seed=7)
    assert files_of(tmp_path / "first") == files_of(tmp_path / "second")


def test_an_interrupted_run_resumes_to_the_unbroken_result(tiny, tmp_path):
    def interrupt(done, total):
        if len(list(tmp_path.glob("broken/tasks/*.json"))) == 1:
            raise KeyboardInterrupt

    solve(tiny, out=tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        solve(tiny, out=tmp_path / "broken", progress=interrupt)
    (finished,) = (tmp_path / "broken/tasks").iterdir()
    written = finished.stat().st_ino
    told = []
    solve(tiny, out=tmp_path / "broken", progress=lambda *state: told.append(state))
    assert (told[0], told[-1]) == ((1, 3), (3, 3))
    assert finished.stat().st_ino == written
    assert files_of(tmp_path / "broken") == files_of(tmp_path / "whole")


def test_a_finished_run_fits_nothing_and_takes_answers_that_arrive_later(
    tiny, tmp_path, monkeypatch
):
    solve(tiny, [task.without_answers() for task in TASKS], out=tmp_path)
    monkeypatch.delattr(worker.Worker, "results")
    solve(tiny, out=tmp_path, token_budget=99)
    assert [result.task for result in load_run(tmp_path).results.values()] == TASKS


def test_another_run_in_the_same_folder_is_refused_by_name(tiny, tmp_path):
    run = solve(tiny, out=tmp_path)
    before = files_of(tmp_path)
    with pytest.raises(RulevecError, match=r"seed 0 \(now 1\), views 3 \(now 4\)"):
        solve(tiny, out=tmp_path, seed=1, views=4)
    with pytest.raises(RulevecError, match="started with backbone"):
        solve(random_model(seed=1), out=tmp_path)
    with pytest.raises(RulevecError, match=r"command solve \(now embed\)"):
        rulevec.embed(tiny, TASKS, out=tmp_path, **BRIEF)
    with pytest.raises(RulevecError, match="a different task with the id 'a'"):
        solve(tiny, mirror_task("a", seed=9), out=tmp_path)
    with open_run(tmp_path, run), pytest.raises(RulevecError, match="in use"):
        solve(tiny, out=tmp_path)
    assert files_of(tmp_path) == before


def test_a_folder_of_other_files_is_left_alone(tiny, tmp_path):
    (tmp_path / "submission.json").write_text("mine")
    with pytest.raises(RulevecError, match="holds other files"):
        solve(tiny, out=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_full_disk_leaves_finished_results_intact(tiny, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    solve(tiny, TASKS[:2], out=tmp_path)
    before = files_of(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RulevecError, match=r"cannot write .*No space left"):
        solve(tiny, out=tmp_path)
    assert files_of(tmp_path) == before
    assert not list(tmp_path.rglob("*.tmp"))


def test_a_damaged_result_is_named_with_its_remedy(tiny, tmp_path):
    solve(tiny, out=tmp_path)
    path = next((tmp_path / "tasks").iterdir())
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(RulevecError, match=f"{path.name}.*delete it"):
        load_run(tmp_path)


def test_any_id_gets_its_own_file_inside_the_run(tiny, tmp_path):
    ids = ["../../out", "/abs", "A", "a", "a/b", "a_b", "", ".x", "é" * 300, "\0", "\udce9"]
    rulevec.embed(tiny, [mirror_task(id) for id in ids], out=tmp_path / "run", embed_steps=1)
    assert sorted(load_run(tmp_path / "run").results) == sorted(ids)
    assert len({path.name.lower() for path in (tmp_path / "run/tasks").iterdir()}) == len(ids)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_task_too_wide_is_counted_as_unsolved_and_the_others_run(tiny):
    run = solve(tiny, [WIDE, *TASKS])
    assert "11×11" in run.results["wide"].error
    assert run.embeddings.ids == ("a", "b", "c")
    assert len(run.submission()["wide"]) == 1
    scores = rulevec.score(run, [WIDE, *TASKS])
    assert (scores.tasks, scores.missing) == (4, ("wide",))


def test_a_fit_that_diverges_is_recorded_as_failed(tiny, tmp_path):
    solve(tiny, TASKS[0], backbone_rate=1e30, out=tmp_path)
    assert "diverged" in load_run(tmp_path).results["a"].error


@pytest.mark.parametrize("name", ["no-tests", "pair-list"])
def test_a_task_without_tests_can_be_compared_but_not_solved(tiny, name):
    tasks = rulevec.load_tasks(INPUTS / f"other/{name}.json")
    assert len(rulevec.similar(tiny, tasks, top=2, **BRIEF)[name]) == 2
    with pytest.raises(RulevecError, match="nothing to answer"):
        solve(tiny, tasks)


def test_similar_searches_a_run_of_the_same_backbone_only(tiny):
    run = solve(tiny)
    with pytest.warns(RulevecWarning, match="'wide'"):
        found = rulevec.similar(tiny, [mirror_task("copy", seed=1), WIDE], among=run, **BRIEF)
    assert (found["copy"][0].id, found["wide"]) == ("b", [])
    assert found["copy"][0].similarity == pytest.approx(1)
    with pytest.raises(RulevecError, match="different backbones"):
        rulevec.similar(random_model(seed=1), TASKS, among=run)


def test_a_run_is_not_scored_on_other_tasks_with_the_same_ids(tiny):
    with pytest.raises(RulevecError, match="other test inputs"):
        rulevec.score(solve(tiny), mirror_task("a", seed=9))


def test_a_run_keeps_waypoints_of_each_path_from_its_start_to_its_end(tiny, tmp_path):
    task, settings = mirror_task(), BRIEF | {"embed_steps": 30}
    path = rulevec.adapt(tiny, task, **settings).path
    rulevec.solve(tiny, task, out=tmp_path, **settings)
    kept = rulevec.load_run(tmp_path).results[task.id].path
    assert kept == pytest.approx(path[[0, 2, 4, 8, 12, 17, 23, 30]], abs=1e-4)


def test_the_embedding_stage_of_a_two_step_run_scores_as_an_embed_run(bundled, tmp_path, cli_json):
    task = rulevec.load_tasks("arc1/eval")["27f8ce4f"]
    rulevec.save_pack([task], tasks := tmp_path / "t.pack")
    spoilt = {"backbone_rate": 0.03, "backbone_steps": 2, "voters": "last", "turned_views": 2}
    rulevec.solve(bundled, task, out=tmp_path / "run", views=2, **spoilt)
    first = cli_json("score", tmp_path / "run", tasks, "--stage", "embedding")
    assert (
        first
        == rulevec.score(rulevec.solve(bundled, task, method="embed", views=2), task).to_json()
    )
    last = cli_json("score", tmp_path / "run", tasks)
    assert (first["pass@2"]["task"], last["pass@2"]["task"]) == (100, 0)
    with pytest.raises(RulevecError, match="give the run's folder"):
        rulevec.score(tmp_path / "run/submission.json", task, stage="embedding")


def test_a_run_follows_the_users_ranking_and_is_not_resumed_with_another(tiny, tmp_path):
    def worst_first(views):
        return rulevec.tally(views)[::-1]

    plain, own = solve(tiny, **GIVEN), solve(tiny, rank=worst_first, out=tmp_path, **GIVEN)
    expected = [[each[::-1] for each in result.attempts()] for result in plain.results.values()]
    assert [result.attempts() for result in own.results.values()] == expected
    assert own.submission() != plain.submission()
    with pytest.raises(RulevecError, match="custom rank worst_first"):
        solve(tiny, out=tmp_path, **GIVEN)


def test_a_run_that_voted_on_each_cell_is_not_mixed_with_new_results(tmp_path):
    folder = shutil.copytree(FIXTURES / "formats/run-3-turned-views", tmp_path / "old")
    model, before = rulevec.load_model(FIXTURES / "formats/model-2"), files_of(folder)
    with pytest.raises(RulevecError, match=r"a vote on each cell.*choose another folder"):
        rulevec.solve(model, TASKS, out=folder)
    assert files_of(folder) == before
    stored = load_run(folder).settings
    same = {name: stored[name] for name in stored.keys() & Settings.__dataclass_fields__.keys()}
    rulevec.solve(model, TASKS[2], out=tmp_path / "new", **same)
    for runs in ([folder, tmp_path / "new"], [tmp_path / "new", folder]):
        with pytest.raises(RulevecError, match="a vote on each cell"):
            rulevec.merge(*runs, out=tmp_path / "merged")
    assert rulevec.merge(folder, out=tmp_path / "copy").results.keys() == {"mirror"}
