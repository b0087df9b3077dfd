"""The layouts that other ARC tools write, each with its right result."""

import gzip
import json
import re
import shutil
import warnings
import zipfile

import pytest
from helpers import BRIEF, INPUTS
from hypothesis import given, strategies as st

import rulevec
from rulevec import RulevecError, RulevecWarning, Task, load_labels, load_tasks, score

PUBLIC = INPUTS / "public"
TASKS = load_tasks(PUBLIC / "tasks.json")
RIGHT = {task.id: [{"attempt_1": p.output.tolist()} for p in task.test] for task in TASKS}
pytestmark = pytest.mark.filterwarnings(
    "error::rulevec.RulevecWarning", "ignore:confidences are not calibrated"
)


def passes(source):
    found = score(source, TASKS)
    return found.pass_at_1.task.value, found.pass_at_2.task.value


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("bad-attempt.json", r"counted 1 attempt without .* 'ash', test\[0\].attempt_1, row 1"),
        ("per-task", "counted 1 attempt without a valid grid"),
        ("kaggle-2020.csv", "left out 3 attempts after the second"),
        ("votes", ""),
    ],
)
def test_other_solvers_files_score_right(cli, name, warning):
    status, out, err = cli("score", PUBLIC / name, PUBLIC / "tasks.json", "--json")
    assert (status, json.loads(out)["pass@1"]["task"], json.loads(out)["pass@2"]["task"]) == (
        0,
        50,
        100,
    )
    assert len(err.splitlines()) == bool(warning)
    assert re.search(warning, err)


@pytest.mark.parametrize(
    "bad", [[[1], [1, 2]], [], [[]], [[10]], [[None]], "no idea", 7, {"answer": None}]
)
def test_a_bad_attempt_of_any_kind_is_wrong_and_voids_nothing(bad):
    submission = RIGHT | {"ash": [{"attempt_1": bad, "attempt_2": RIGHT["ash"][0]["attempt_1"]}]}
    with pytest.warns(RulevecWarning, match="counted 1 attempt"):
        assert passes(submission) == (50, 100)


@pytest.mark.parametrize("bad", ["timeout", ["timeout"], [[[1]]]])
def test_a_bad_entry_voids_only_its_own_task(bad):
    with pytest.warns(RulevecWarning, match="counted 1 attempt"):
        assert passes(RIGHT | {"ash": bad}) == (50, 50)


def test_a_harness_folder_may_be_zipped_hold_other_files_and_skip_a_test_input(tmp_path):
    elm = json.loads((PUBLIC / "per-task/elm.json").read_text())[1:]
    elm[0]["attempt_2"] = None
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(PUBLIC / "per-task/ash.json", "model/ash.json")
        archive.writestr("model/elm.json.gz", gzip.compress(json.dumps(elm).encode()))
        archive.writestr(
            "model/results.json", '{"score": 0.5, "task_results": {"ash": {"score": 1}}}'
        )
    with pytest.warns(RulevecWarning, match="skipped 1 file without attempts: results.json"):
        found = score(tmp_path / "all.zip", TASKS)
    assert found.pass_at_1.pair.value == pytest.approx(200 / 3)


def test_two_solvers_in_one_folder_are_refused(tmp_path):
    for name in ("votes", "per-task"):
        shutil.copytree(PUBLIC / name, tmp_path / name)
    with pytest.raises(RulevecError, match="give one solver's files"):
        score(tmp_path, TASKS)


def test_another_version_of_the_set_is_named_as_the_likely_cause():
    with pytest.warns(RulevecWarning, match=r"fewer answers .* elm \(1 for 2\).* another version"):
        assert passes(PUBLIC / "too-few.json") == (50, 50)
    with pytest.raises(RulevecError, match=r"more answers .* ash \(2 for 1\).* another version"):
        passes(PUBLIC / "too-many.json")
    with pytest.warns(RulevecWarning, match="left out 1 id not among the tasks: oak"):
        assert passes(RIGHT | {"oak": RIGHT["ash"]}) == (100, 100)


KEYS = st.sampled_from(
    ["ash", "0", "1", "attempt_1", "attempt_3", "answer", "metadata", "pair_index"]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 10) | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(ANY_JSON)
def test_whatever_one_task_holds_the_other_is_scored_or_the_version_is_blamed(value):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RulevecWarning)
            outcome = passes(RIGHT | {"ash": value})[1] >= 50
    except RulevecError as error:
        outcome = "another version" in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("test-columns.jsonl", {"fir": (2, 1), "yew": (2, 1)}),
        ("examples.json", {"examples": (3, 0)}),
        ("wrapped.json", {"lime": (2, 1), "pine": (2, 1)}),
        ("packed.json.gz", {"one": (2, 1)}),
    ],
)
def test_other_tools_tasks_are_read(name, expected):
    tasks = load_tasks(PUBLIC / name)
    assert {task.id: (len(task.train), len(task.test)) for task in tasks} == expected
    for pair in (pair for task in tasks for pair in task.train + task.test):
        assert pair.output.tolist() == [row[::-1] for row in pair.input.tolist()]


def test_a_pair_may_be_a_list_of_two_grids(tmp_path):
    (task,) = load_tasks(PUBLIC / "examples.json")
    pairs = [[pair.input.tolist(), pair.output.tolist()] for pair in task.train]
    (tmp_path / "examples.json").write_text(json.dumps({"examples": pairs}))
    assert list(load_tasks(tmp_path)) == [task]


def test_gzip_works_in_folders_and_cannot_hide_a_size_or_damage(tmp_path, monkeypatch):
    path = tmp_path / "inner/packed.json.gz"
    path.parent.mkdir()
    shutil.copy(PUBLIC / "packed.json.gz", path)
    assert load_tasks(tmp_path).ids == ("one",)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(RulevecError, match="not a readable gzip"):
        load_tasks(tmp_path)
    path.write_bytes(gzip.compress(b" " * 10**5))
    monkeypatch.setattr("rulevec.storage.files.MAX_FILE_BYTES", 1000)
    with pytest.raises(RulevecError, match="over the limit"):
        load_tasks(path)


OTHER = {
    "package.json": '{"scripts": {"test": "jest"}}',
    "split.json": '{"train": ["one"], "test": ["two"]}',
    "tsconfig.json": '{/* strict */ "compilerOptions": {}}',
}


def test_other_json_in_a_clone_gets_one_warning(tmp_path):
    folder = shutil.copytree(PUBLIC / "stray", tmp_path / "clone")
    for name, text in OTHER.items():
        (folder / name).write_text(text)
    with pytest.warns(RulevecWarning, match="skipped 4 files without tasks: .*log.json") as caught:
        assert load_tasks(folder).ids == ("one", "two")
    assert len(caught) == 1


@pytest.mark.parametrize("name", ["ragged", "cut-short", "no-demos", "colour-10", "empty-grid"])
def test_a_faulty_task_among_others_is_still_an_error(tmp_path, name):
    folder = shutil.copytree(PUBLIC / "stray/tasks", tmp_path / "tasks")
    shutil.copy(INPUTS / f"refuse/{name}.json", folder)
    with pytest.raises(RulevecError, match=name):
        load_tasks(folder)


def test_extra_pairs_are_used_on_request_and_otherwise_counted(cli, cli_json, tmp_path):
    path, pack = PUBLIC / "extra-pairs.json", tmp_path / "all.pack"
    assert "left out 5 pairs under 'arc-gen'" in cli("pack", path, "--out", pack)[2]
    assert cli("pack", path, "--out", pack, "--extra-pairs")[1:] == (
        cli("pack", pack, "--out", tmp_path / "b.pack")[1].replace("b.pack", "all.pack"),
        "",
    )
    (task,) = load_tasks(pack)
    assert (len(task.train), len(task.test)) == (7, 1)
    rulevec.save_pack(Task("copy", task.train, task.test), pack)
    assert cli_json("overlap", path, pack, "--extra-pairs")[0]["pairs"] == 8
    recipe = ["--epochs", 1, "--batch", 1, "--width", 8, "--depth", 1, "--out", tmp_path / "model"]
    assert cli_json("pretrain", "small", "--data", path, "--extra-pairs", *recipe)["steps"] == 7


def test_a_demonstration_that_is_too_large_is_left_out(bundled, tiny):
    (task,) = load_tasks(PUBLIC / "one-wide-demonstration.json")
    options = BRIEF | {"method": "embed", "embed_scale": 1}
    with pytest.warns(RulevecWarning, match="left out 1 demonstration larger than .*30×30"):
        run = rulevec.solve(bundled, task, **options)
    others = rulevec.solve(bundled, Task(task.id, task.train[:3], task.test), **options)
    assert run.results[task.id].candidates == others.results[task.id].candidates != ((),)
    for call in (rulevec.adapt, rulevec.explain):
        with pytest.warns(RulevecWarning, match="left out 1 demonstration"):
            call(tiny, task, **BRIEF)


def test_a_test_pair_that_repeats_a_demonstration_is_a_leak(cli_json):
    path = PUBLIC / "own-leak.json"
    expected = {"a": "own-leak", "b": "own-leak", "kind": "leak", "pairs": 1}
    assert cli_json("overlap", path, path) == [expected | {"differences": []}]
    assert rulevec.overlap(TASKS, TASKS) == []


WEATHER = json.loads((PUBLIC / "labels-json.json").read_text())


@pytest.mark.parametrize("name", ["labels-file-names.csv", "labels-json.json", "labels-many.csv"])
def test_public_label_tables_label_twelve_tasks(cli_json, name):
    labels = load_labels(PUBLIC / name)
    assert list(labels) == list(WEATHER)
    assert all(WEATHER[id] in label for id, label in labels.items())
    assert list(cli_json("probe", "default", "--labels", PUBLIC / name)["predictions"]) == list(
        WEATHER
    )


def test_json_labels_may_list_the_ids_of_each_label_or_the_tags_of_each_id(tmp_path):
    many = load_labels(PUBLIC / "labels-many.csv")
    assert many["447fd412"] == ("big", "cold")
    by_tag = {
        tag: [id for id in many if tag in many[id]] for tag in ("big", "small", "cold", "warm")
    }
    for content in (by_tag, many):
        (tmp_path / "labels.json").write_text(json.dumps(content))
        assert load_labels(tmp_path / "labels.json") == many


def test_a_rare_label_and_a_row_with_a_gap_are_left_out_aloud(cli):
    status, out, err = cli("probe", "default", "--labels", PUBLIC / "labels-rare.csv")
    assert (
        status,
        "on 11 tasks" in out,
        "1 label with too few tasks for 5 folds (odd)" in err,
    ) == (0, True, True)
    with pytest.warns(RulevecWarning, match="2 rows with an empty number: 025d127b, 045e512c"):
        labels = load_labels(PUBLIC / "labels-gap.csv")
    assert (len(labels), labels["017c7c7b"]) == (10, ("2", "0"))


def test_labels_that_match_no_task_get_a_warning_in_a_report(tiny, tmp_path):
    with pytest.warns(RulevecWarning, match="labels of 1 id that no task has: oak"):
        rulevec.report(out=tmp_path / "page.html", model=tiny, labels={"a": "x", "oak": "y"})


def test_lines_may_end_as_on_any_system(tmp_path):
    original = PUBLIC / "test-columns.jsonl"
    (tmp_path / "old.jsonl").write_bytes(original.read_bytes().replace(b"\n", b"\r"))
    assert list(load_tasks(tmp_path / "old.jsonl")) == list(load_tasks(original))


def test_a_table_that_is_no_submission_is_told_its_columns():
    with pytest.raises(RulevecError, match='columns "output_id" and "output"'):
        rulevec.score(PUBLIC / "labels-many.csv", load_tasks(PUBLIC / "tasks.json"))
