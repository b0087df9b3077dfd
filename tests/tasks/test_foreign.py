"""Tasks from other tools, and properties that hold for any file."""

import json

import arckit
import numpy as np
import pytest
from helpers import BRIEF, mirror_task
from hypothesis import given, strategies as st
from strategies import grids

import rulevec
from rulevec import Grid, Pair, RulevecError, Task, load_tasks
from rulevec.tasks.sets import load_grids
from rulevec.tools.judging.attempts import Reader

TASK = mirror_task()


def test_arckits_objects_are_tasks_wherever_ours_are(tiny):
    theirs = arckit.Task(TASK.id, **TASK.to_json())
    assert list(rulevec.TaskSet(arckit.data.TaskSet([theirs]))) == [TASK]
    run = rulevec.solve(tiny, theirs, **BRIEF)
    assert rulevec.score(run, arckit.data.TaskSet([theirs])) == rulevec.score(run, TASK)
    assert rulevec.adapt(tiny, theirs, **BRIEF).losses == run.results[TASK.id].losses


def test_arckits_bundle_reads_as_both_its_splits(tmp_path):
    bundle = {"train": {"a": TASK.to_json()}, "eval": {"b": TASK.to_json()}}
    (tmp_path / "bundle.json").write_text(json.dumps(bundle))
    assert load_tasks(tmp_path / "bundle.json").ids == ("a", "b")


@pytest.mark.parametrize("kind", [np.int8, np.int64, np.float32, object])
def test_arrays_of_any_type_and_order_are_grids(kind):
    assert Grid(np.array([[1, 2], [3, 4]], kind).T) == Grid([[1, 3], [2, 4]])


@pytest.mark.parametrize("encode", [list, json.dumps])
def test_parquet_holds_a_task_in_each_row(tmp_path, encode):
    parquet = pytest.importorskip("pyarrow.parquet")
    import pyarrow

    tasks = [TASK, mirror_task("open", 1).without_answers()]
    rows = [{"id": t.id} | {k: encode(v) for k, v in t.to_json().items()} for t in tasks]
    path = tmp_path / "tasks.parquet"
    parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    assert list(load_tasks(path)) == list(load_tasks(tmp_path)) == tasks
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(RulevecError, match="not a readable Parquet"):
        load_tasks(path)


def test_parquet_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    parquet = pytest.importorskip("pyarrow.parquet")
    import pyarrow

    blank = Task("blank", [Pair(np.zeros((200, 200)), [[0]])] * 5)
    parquet.write_table(pyarrow.Table.from_pylist([blank.to_json()]), tmp_path / "t.parquet")
    monkeypatch.setattr("rulevec.storage.files.MAX_FILE_BYTES", 50_000)
    assert (tmp_path / "t.parquet").stat().st_size < 50_000
    with pytest.raises(RulevecError, match="over the limit"):
        load_tasks(tmp_path / "t.parquet")


def test_a_grid_is_read_from_text_a_file_or_a_tasks_test_inputs(tmp_path):
    (tmp_path / "grid.json").write_text("[[1, 2]]", encoding="utf-16")
    (tmp_path / "task.json").write_text(json.dumps(TASK.to_json()))
    assert load_grids(" [[1,2]]") == load_grids(str(tmp_path / "grid.json")) == [Grid([[1, 2]])]
    assert load_grids(str(tmp_path / "task.json")) == [TASK.test[0].input]
    with pytest.raises(RulevecError, match="the grid, row 1: 1 cells"):
        load_grids("[[1,2],[3]]")


attempts = st.dictionaries(st.sampled_from(["attempt_1", "attempt_2"]), grids(), min_size=1)


@given(st.dictionaries(st.text(), st.lists(attempts, max_size=2), max_size=3), st.booleans())
def test_any_submission_reads_back_in_any_letter_case(submission, shouted):
    saved = {
        id: [{k.upper() if shouted else k: g.tolist() for k, g in a.items()} for a in entries]
        for id, entries in submission.items()
    }
    assert Reader().tasks(saved) == {
        id: [[a.get("attempt_1"), a.get("attempt_2")] for a in entries]
        for id, entries in submission.items()
    }


@given(st.lists(st.builds(Pair, grids(), grids()), min_size=1, max_size=3), st.text(min_size=1))
def test_any_task_and_id_survive_json_lines_and_a_pack(tmp_path_factory, pairs, id):
    task, folder = Task(id, pairs, [Pair(pairs[0].input)]), tmp_path_factory.mktemp("saved")
    line = json.dumps({"id": id, **task.to_json()}, ensure_ascii=False)
    (folder / "t.jsonl").write_bytes(line.encode("utf-16"))
    rulevec.save_pack(task, folder / "t.pack")
    assert list(load_tasks(folder / "t.jsonl")) == list(load_tasks(folder / "t.pack")) == [task]
