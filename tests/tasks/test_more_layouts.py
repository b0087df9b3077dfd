"""Files that once lost tasks, or scored wrong without a word."""

import json
import shutil
import zipfile

import pytest
from helpers import INPUTS

from rulevec import RulevecError, RulevecWarning, Task, load_labels, load_tasks, overlap, score

MORE = INPUTS / "more"
TASKS = load_tasks(MORE / "tasks.json")
pytestmark = pytest.mark.filterwarnings("error::rulevec.RulevecWarning")


def answering(tasks, write=lambda grid: grid.tolist()):
    return {task.id: [{"attempt_1": write(pair.output)} for pair in task.test] for task in tasks}


@pytest.mark.parametrize("name", ["right.json", "text-grids.json"])
def test_right_answers_score_in_full_and_in_silence(name):
    assert score(MORE / name, TASKS).pass_at_1.task.value == 100


@pytest.mark.parametrize(
    "write",
    [
        lambda grid: "\r\n".join(" ".join(map(str, row)) for row in grid),
        lambda grid: "So:\n```text\n" + "\n".join("".join(map(str, r)) for r in grid) + "\n```",
        lambda grid: "\n".join(map(str, grid.tolist())),
        lambda grid: f"```json\n{grid.tolist()}\n```",
    ],
)
def test_a_grid_may_be_written_as_text(write):
    assert score(answering(TASKS, write), TASKS).pass_at_1.task.value == 100


def test_a_submission_without_a_single_grid_is_refused():
    with pytest.raises(RulevecError, match="no attempt is a grid; the first is task 'heron'"):
        score(answering(TASKS, lambda _: "I cannot tell"), TASKS)


def test_answers_in_another_order_stay_wrong_and_are_named():
    with pytest.warns(RulevecWarning, match="fit other test inputs of the same task in heron,"):
        assert score(MORE / "other-order.json", TASKS).pass_at_1.pair.value == 50


def test_the_same_guess_for_every_test_input_is_not_taken_for_another_order():
    same = answering(TASKS) | {"heron": answering(TASKS)["heron"][:1] * 2}
    assert score(same, TASKS).pass_at_1.pair.value == 75


def test_answers_to_the_first_arc_are_not_scored_against_the_second_in_silence():
    second = load_tasks("arc2/train")
    first = [t for t in load_tasks("arc1/eval") if t.id in second and len(t.test) > 1]
    with pytest.warns(RulevecWarning, match="fit other test inputs"):
        assert score(answering(first), [second[t.id] for t in first]).pass_at_1.task.value < 100


def test_kaggle_is_the_likely_cause_only_for_its_own_set():
    with pytest.warns(RulevecWarning, match=r"heron \(1 for 2\); .* version of the set$"):
        score(MORE / "first-only.json", TASKS)
    task = next(task for task in load_tasks("arc2/eval") if len(task.test) > 1)
    with pytest.warns(RulevecWarning, match="Kaggle's 2025"):
        score({task.id: answering([task])[task.id][:1]}, task)


@pytest.mark.parametrize("name", ["lines.json", "task-column.parquet"])
def test_the_exports_of_hugging_face_are_the_same_tasks(name):
    assert list(load_tasks(MORE / name)) == list(TASKS)


@pytest.mark.parametrize("text", ["heron\nstork\n", '\ufeffheron.json\r\n\r\n "stork",\r\n'])
def test_a_file_of_ids_picks_tasks(tmp_path, text):
    (tmp_path / "a:b.txt").write_bytes(text.encode())
    assert load_tasks(f"{MORE}/tasks.json:@{tmp_path}/a:b.txt").ids == ("heron", "stork")


def test_an_empty_file_of_ids_is_refused(tmp_path):
    (tmp_path / "none.txt").touch()
    with pytest.raises(RulevecError, match="names no task"):
        load_tasks(f"{MORE}/tasks.json:@{tmp_path}/none.txt")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("printed.json", "Python's and not JSON"),
        ("table.csv", "CSV table; convert it to JSON Lines"),
        ("token-arrays", r"\.npy arrays"),
        ("lfs-pointer", "birch.json .* `git lfs pull`"),
        ("lfs-pointer/birch.json", "birch.json .* `git lfs pull`"),
    ],
)
def test_a_refusal_names_the_cause(name, cause):
    with pytest.raises(RulevecError, match=cause):
        load_tasks(MORE / name)


def test_a_pointer_is_named_in_a_zip_too(tmp_path):
    with zipfile.ZipFile(tmp_path / "clone.zip", "w") as archive:
        for path in (MORE / "lfs-pointer").iterdir():
            archive.write(path, path.name)
    with pytest.raises(RulevecError, match="git lfs pull"):
        load_tasks(tmp_path / "clone.zip")


def test_an_arrow_folder_is_refused_and_other_tables_beside_tasks_are_ignored(tmp_path):
    for name in ("tasks.json", "table.csv"):
        shutil.copy(MORE / name, tmp_path)
    assert load_tasks(tmp_path).ids == TASKS.ids
    (tmp_path / "data-00000-of-00001.arrow").touch()
    with pytest.raises(RulevecError, match="Arrow dataset; convert"):
        load_tasks(tmp_path)


@pytest.mark.parametrize(
    ("name", "key", "rules"),
    [
        ("mixed-rules", "transformation_suite", ["flip_sideways", "flip_over"]),
        ("subtasks", "subtask", "01"),
    ],
)
def test_pairs_of_several_rules_are_a_task_for_each(name, key, rules):
    with pytest.warns(RulevecWarning, match=f"a task for each value of '{key}'"):
        tasks = load_tasks(MORE / f"{name}.json")
    assert {task.id: len(task.train) for task in tasks} == {f"{name}-{rule}": 3 for rule in rules}


def test_keys_that_describe_or_number_a_pair_change_nothing(tmp_path):
    pairs = json.loads((MORE / "pairs-key.json").read_text())["pairs"]
    (task,) = load_tasks(MORE / "pairs-key.json")
    assert [pair.input.tolist() for pair in task.train] == [pair["input"] for pair in pairs]
    (tmp_path / "n.json").write_text(json.dumps([p | {"task_id": n} for n, p in enumerate(pairs)]))
    (tmp_path / "one.json").write_text(json.dumps(pairs[0]))
    assert list(load_tasks(tmp_path)) == [Task("n", task.train), Task("one", task.train[:1])]


def test_folders_may_reuse_the_names_of_their_files():
    labels = {f"{label}/Item0{n}": label for label in ("over", "sideways") for n in (0, 1)}
    assert load_tasks(MORE / "same-names").labels == labels
    assert load_tasks(f"{MORE}/same-names:over/Item01").ids == ("over/Item01",)


def test_labels_that_differ_in_spacing_are_one_and_in_case_are_named(tmp_path):
    assert set(load_labels(MORE / "labels-nbsp.csv").values()) == {"left to right", "other"}
    (tmp_path / "labels.json").write_text('{"a": "Half  turn", "b": "half turn ", "c": "move"}')
    with pytest.warns(RulevecWarning, match="'Half turn' and 'half turn'$"):
        load_labels(tmp_path / "labels.json")


def test_an_edited_copy_of_a_sparse_task_is_found_with_its_edit():
    (found,) = overlap(*(load_tasks(MORE / f"sparse-{name}.json") for name in "ab"))
    assert (found.kind, found.pairs) == ("partial", 4)
    assert found.differences == (
        "train[3] of sparse-a differs from train[3] of sparse-b in output row 6, column 0",
    )


def test_plain_pairs_that_were_split_otherwise_are_a_copy():
    (found,) = overlap(*(load_tasks(MORE / f"resplit/{name}.json") for name in "ab"))
    assert (found.kind, found.pairs, found.differences) == ("recoloured", 5, ())


def test_every_training_task_matches_itself_without_its_first_demonstration():
    tasks = load_tasks("arc1/train")
    found = overlap([Task(f"{t.id}-", t.train[1:], t.test) for t in tasks], tasks)
    assert [(each.a[:-1], each.b) for each in found] == [(id, id) for id in tasks.ids]
    assert found[0].differences == (f"only {tasks.ids[0]} has train[0]",)
