import json
import shutil
import warnings

import pytest
from helpers import INPUTS, mirror_task
from hypothesis import given, strategies as st
from strategies import grids

from rulevec import Pair, RulevecError, RulevecWarning, Task, load_tasks
from rulevec.tasks.layouts import Parser

MIRROR = load_tasks(INPUTS / "mirror.json")["mirror"]


@pytest.mark.parametrize("path", sorted((INPUTS / "same").iterdir()), ids=lambda path: path.name)
def test_every_saved_form_gives_the_same_task(path):
    with warnings.catch_warnings(record=True, action="always", category=RulevecWarning) as caught:
        (task,) = load_tasks(str(path))
    assert (task.train, task.test) == (MIRROR.train, MIRROR.test)
    assert len(caught) == (path.name == "editor-export.json")


def test_a_challenges_file_finds_its_solutions():
    assert load_tasks(INPUTS / "same/kaggle/demo_challenges.json")["mirror"] == MIRROR


def test_kaggles_whole_folder_reads_each_task_once_with_its_answers(tmp_path):
    folder = shutil.copytree(INPUTS / "same/kaggle", tmp_path / "kaggle")
    shutil.copy(folder / "demo_challenges.json", folder / "test_challenges.json")
    (folder / "sample_submission.json").write_text('{"mirror": [{"attempt_1": [[0]]}]}')
    assert list(load_tasks(folder)) == [MIRROR]


def test_solutions_of_another_length_are_refused(tmp_path):
    shutil.copy(INPUTS / "same/kaggle/demo_challenges.json", tmp_path)
    (tmp_path / "demo_solutions.json").write_text('{"mirror": [[[1]]]}')
    with pytest.raises(RulevecError, match=r"demo_solutions.json: .* 1 answers for 2 test inputs"):
        load_tasks(tmp_path)


def test_an_id_keeps_its_punctuation_and_can_be_picked():
    id = "flip_left,_then_right._v2 (é)"
    assert load_tasks(f"{INPUTS}/same/{id}.JSON:{id}").ids == (id,)


def test_ids_with_commas_and_colons_can_be_picked_among_others(tmp_path):
    path = tmp_path / "set.json"
    path.write_text(json.dumps(dict.fromkeys(["a,b", "c:d", "e", "train"], MIRROR.to_json())))
    assert load_tasks(f"{path}:c:d,a,b, train").ids == ("c:d", "a,b", "train")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines_read_as_windows_saves_them(tmp_path, encoding):
    lines = [json.dumps({"id": id, **MIRROR.to_json()}, ensure_ascii=False) for id in ("é", "b")]
    (tmp_path / "set.jsonl").write_bytes("\r\n\r\n".join(lines).encode(encoding))
    assert load_tasks(tmp_path).ids == ("é", "b")


def test_a_bad_json_line_is_named_by_its_number(tmp_path):
    (tmp_path / "set.jsonl").write_text(json.dumps(MIRROR.to_json()) + "\n\n{oops}")
    with pytest.raises(RulevecError, match="line 3, column 2"):
        load_tasks(tmp_path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("colour-10", r"train\[0\].input, row 1, column 2: 10 is not a colour"),
        ("cut-short", r"line 1, column \d+: not valid JSON"),
        ("empty-grid", r"train\[2\].input, row 0: "),
        ("fraction", r"test\[\d\].\w+, row \d, column \d: \d\.5 is not a colour"),
        ("no-demos", "train: a task needs at least one demonstration"),
        ("ragged", r"train\[1\].output, row 2: 2 cells, but row 0 has 3"),
        ("solutions-only", "holds answers or attempts but no tasks"),
    ],
)
def test_a_refusal_names_the_file_the_place_and_the_cause(name, message):
    with pytest.raises(RulevecError, match=f"{name}.json: {message}"):
        load_tasks(INPUTS / "refuse" / f"{name}.json")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", b"", "ends too early"),
        ("t.json", b"[" * 100_000, "nested too deeply"),
        ("t.json", b'{"a": {}, "a": {}}', "'a' appears twice"),
        ("t.json", b"\x89PNG\r\n\x1a\n", "not UTF-8 text"),
        ("t.jsonl", b'{"id": "caf\xe9"}', "not UTF-8 text"),
        ("t.json", json.dumps([{"input": [[0]]}] * 10_001).encode(), "limit of 10,000"),
        ("t.zip", b"not a zip", "not a readable zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(RulevecError, match=message):
        load_tasks(tmp_path / name)


@pytest.mark.parametrize("name", ["mirror.json", "same/from-a-mac.zip"])
def test_a_file_past_the_size_limit_is_refused(monkeypatch, name):
    monkeypatch.setattr("rulevec.storage.files.MAX_FILE_BYTES", 100)
    with pytest.raises(RulevecError, match="over the limit"):
        load_tasks(INPUTS / name)


def test_two_different_tasks_with_one_id_are_refused(tmp_path):
    for seed, name in enumerate("ab"):
        (tmp_path / f"{name}.json").write_text(json.dumps({"t": mirror_task(seed=seed).to_json()}))
    with pytest.raises(RulevecError, match="the id 't' is also used in"):
        load_tasks(tmp_path)


@given(
    st.lists(st.builds(Pair, grids(), grids()), min_size=1, max_size=3),
    st.lists(st.builds(Pair, grids(), st.none() | grids()), max_size=2),
)
def test_a_task_survives_json(train, test):
    task = Task("t", train, test)
    assert Parser().tasks(json.loads(json.dumps(task.to_json())), "t") == [task]


KEYS = st.sampled_from(["train", "test", "input", "output", "id", "eval", "x"])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 10) | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(ANY_JSON)
def test_any_json_gives_tasks_or_one_line(value):
    try:
        outcome = [repr(task) for task in Parser().tasks(value, "t")]
    except RulevecError as error:
        outcome = [str(error)]
    assert outcome
    assert not any("\n" in line for line in outcome)


@pytest.mark.parametrize(
    ("name", "count"),
    [("arc1/train", 400), ("arc1/eval", 400), ("arc2/train", 1000), ("arc2/eval", 120)],
)
def test_named_sets_are_whole_and_sorted(name, count):
    ids = load_tasks(name).ids
    assert len(ids) == count
    assert list(ids) == sorted(ids)


def test_arcs_own_tasks_pass_the_checks_that_loading_them_skips():
    for task in load_tasks("arc1/eval"):
        assert Parser().task(task.to_json(), task.id) == task
