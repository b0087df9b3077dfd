"""Tables of pairs, replies of language models, and other files from outside the ARC tools."""

import json

import pytest
from helpers import INPUTS

from rulevec import Grid, RulevecError, RulevecWarning, Task, load_labels, load_tasks, score
from rulevec.tools.judging.attempts import Reader

WILD = INPUTS / "wild"
TASKS = load_tasks(WILD / "tasks.json")
pytestmark = pytest.mark.filterwarnings("error::rulevec.RulevecWarning")


@pytest.fixture
def read(tmp_path):
    def write_and_load(rows):
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return list(load_tasks(tmp_path / "rows.jsonl"))

    return write_and_load


def rows_of(tasks, notes):
    """A row for each pair, with the keys that `notes(id, part, index)` gives."""
    return [
        pair | notes(task.id, part, index)
        for task in tasks
        for part, pairs in task.to_json().items()
        for index, pair in enumerate(pairs)
    ]


def attempt_in(reply):
    reader = Reader()
    return reader.tasks({"a": [{"attempt_1": reply}]})["a"][0][0], reader.warnings()


@pytest.mark.parametrize("name", ["right.json", "two-fences.json", "reply-prose.json"])
def test_whole_replies_score_in_full(name):
    assert score(WILD / name, TASKS).pass_at_1.task.value == 100


@pytest.mark.parametrize(
    "answer",
    [
        "```json\n[[1, 2],\n [3, 4]]\n```",
        "```12\n34```",
        json.dumps([[1, 2], [3, 4]], indent=2),
        '{"output": [["1", 2.0], [3, 4]]}',
        "[[1 2]\n [3 4]]",
        "1\u00a02\n3\t4",
        "Output: 1 2\n3 4",
        "<answer>1,2\r\n3,4</answer>",
        "| 1 | 2 |\n| 3 | 4 |",
        "**1 2\n3 4.**",
        "[[1, 2],  # row 0 is kept\n [3, 4]]  // done",
    ],
)
@pytest.mark.parametrize("quoted", ["[[5, 6], [7, 8]]", "5 6\n7 8", "```\n56\n78\n```"])
def test_the_last_grid_of_a_reply_counts(quoted, answer):
    reply = f"Example 1 is 2x2:\n{quoted}\n\n{answer}\nCell [0, 1] is red.\nConfidence: 9"
    assert attempt_in(reply) == (Grid([[1, 2], [3, 4]]), [])


@pytest.mark.parametrize("last", ["[[1, 2], [3]]", "[[12], [34]]", "[[1, -2]]", "1 2\n3"])
def test_a_faulty_last_grid_is_wrong_and_no_earlier_one_takes_its_place(last):
    grid, (warning,) = attempt_in(f"[[1, 2], [3, 4]], or rather\n{last}")
    assert grid is None
    assert "counted 1 attempt without a valid grid as wrong" in warning


def test_a_row_whose_role_is_unknown_never_becomes_a_demonstration(tmp_path):
    rows = [{"input": [[1]], "output": [[2]], "pair_type": role} for role in ("demo", "target")]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    with pytest.raises(RulevecError, match="'pair_type' marks some rows as 'target'"):
        load_tasks(tmp_path / "rows.json")


def test_answers_under_other_ids_are_refused_and_never_scored_as_zero(cli):
    status, out, err = cli("score", WILD / "right.json", WILD / "no-ids.jsonl")
    assert (status, out) == (2, "")
    assert all(words in err for words in ("the ids do not match", "alder", "no-ids-0"))


@pytest.mark.parametrize("name", ["task-as-text.jsonl", "pairs-split.jsonl"])
def test_tables_hold_the_same_tasks(name):
    assert list(load_tasks(WILD / name)) == list(TASKS)


@pytest.mark.parametrize(
    "record",
    [
        lambda task: {"name": task.id, "puzzle": json.dumps(task.to_json())},
        lambda task: {"id": task.id, "question": "Solve it.", "task": task.to_json()},
        lambda task: {"id": task.id} | {k: json.dumps(v) for k, v in task.to_json().items()},
    ],
)
def test_a_task_may_be_in_any_field_also_as_text(read, record):
    assert read(map(record, TASKS)) == list(TASKS)


def test_a_task_whose_text_is_cut_short_is_an_error(read):
    with pytest.raises(RulevecError, match=r"the text under 'data'.*not valid JSON"):
        read([{"id": "a", "data": json.dumps(TASKS[0].to_json())[:-9]}])


def test_pairs_with_their_tasks_id_are_those_tasks():
    assert list(load_tasks(WILD / "pairs-ids.jsonl")) == [Task(t.id, t.train) for t in TASKS]


@pytest.mark.parametrize(
    "notes",
    [
        lambda id, part, n: {"id": id, "Type": part.title()},
        lambda id, part, n: {"id": n, "Task ID": id, "is_test": part == "test"},
        lambda id, part, n: {"concept": "flips", "puzzle_id": id, "is_train": part == "train"},
        lambda id, part, n: {"meta": {"task": id, "role": part}, "split": "test"},
        lambda id, part, n: {"source_task": id, "test": part == "test"},
        lambda id, part, n: {"arc_id": id, "isDemo": part == "train"},
        lambda id, part, n: {"task_hash": id, "role": f"{part}_{n}"},
        lambda id, part, n: {"task_id": id, "role": "held-out" if part == "test" else "shown"},
    ],
)
def test_a_test_row_never_becomes_a_demonstration(read, notes):
    assert read(rows_of(TASKS, notes)) == list(TASKS)


def test_the_rows_of_one_task_keep_its_id_and_its_test(read):
    rows = rows_of(TASKS[:1], lambda id, part, n: {"task_id": id, "split": part})
    assert read(rows) == [TASKS[0]]


def test_rows_are_grouped_by_the_index_of_their_task(read):
    rows = rows_of(TASKS, lambda id, part, n: {"task_idx": TASKS.ids.index(id), "split": part})
    assert [(task.train, task.test) for task in read(rows)] == [(t.train, t.test) for t in TASKS]


def test_rules_that_each_task_numbers_anew_stay_apart(read):
    rows = rows_of(TASKS, lambda id, part, n: {"task": TASKS.ids.index(id), "subtask": n % 2})
    with pytest.warns(RulevecWarning, match="a task for each value"):
        assert len(read(rows)) == 8


@pytest.mark.parametrize(
    ("notes", "cause"),
    [
        (lambda id, part, n: {"id": f"{id}_{n + 9 * (part == 'test')}"}, "by their 'id'"),
        (lambda id, part, n: {"id": TASKS.ids.index(id)}, "by their 'id'"),
        (lambda id, part, n: {"task_id": f"{n}{part}{id}"}, "by their 'task_id'"),
        (lambda id, part, n: {"riddle_id": id}, "by their 'riddle_id'"),
        (lambda id, part, n: {"pair_id": n}, "by their 'pair_id'"),
        (lambda id, part, n: {"task_id": id, "split": "test"}, "'split' marks all its rows"),
        (lambda id, part, n: {"task_id": id if n else None}, "record 0 has no 'task_id'"),
    ],
)
def test_rows_that_do_not_say_enough_are_refused_by_their_key(read, notes, cause):
    with pytest.raises(RulevecError, match=cause):
        read(rows_of(TASKS, notes))


def test_grids_inside_a_prompt_are_refused():
    with pytest.raises(RulevecError, match="the grids are inside text"):
        load_tasks(WILD / "prompts.jsonl")


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [{"role": "user", "content": "Example: [[1, 2]] -> [[2, 1]]"}]},
        {"instruction": "Find the rule.", "input": "12\n34\n->\n21\n43", "output": "21\n43"},
        {"prompt": "1 2\n3 4 -> 2 1\n4 3", "input": [[5, 6]], "output": [[6, 5]]},
    ],
)
def test_other_chat_records_are_refused_alike(read, record):
    with pytest.raises(RulevecError, match="the grids are inside text"):
        read([record, record])


def test_a_json_list_of_ids_picks_tasks():
    assert load_tasks(f"{WILD}/tasks.json:@{WILD}/subset.json").ids == ("alder", "cedar")


def test_labels_come_from_the_named_column(cli_json):
    labels = f"{WILD}/labels-wide.csv"
    scores = cli_json("score", WILD / "right.json", WILD / "tasks.json", f"--labels={labels}:level")
    assert {name: each["tasks"] for name, each in scores["labels"].items()} == {
        "easy": 2,
        "hard": 2,
    }
    assert load_labels(f"{labels}:Seconds,level")["birch"] == ("38", "hard")
    with pytest.raises(RulevecError, match="no column named 'levl'; its columns are taskid, level"):
        load_labels(f"{labels}:levl")


@pytest.mark.parametrize("column", ["", ":level"])
def test_a_workbook_is_refused_with_the_remedy(column):
    with pytest.raises(RulevecError, match=r"is a workbook; save .* as CSV"):
        load_labels(f"{WILD}/labels.xlsx{column}")


def test_the_interval_of_an_rmse_lies_above_zero(cli_json):
    found = cli_json("probe", "default", "--labels", WILD / "labels-long-tail.csv", "--regression")
    low, high = found["interval"]
    assert 0 < low < found["value"] < high


def test_a_json_list_may_have_the_name_of_json_lines(tmp_path):
    records = [{"id": task.id, **task.to_json()} for task in TASKS]
    (tmp_path / "list.jsonl").write_text(json.dumps(records, indent=1))
    assert list(load_tasks(tmp_path / "list.jsonl")) == list(TASKS)


@pytest.mark.parametrize("spelling", ["up.", "\uff55\uff50", "up\0"])
def test_labels_that_only_look_alike_are_named(tmp_path, spelling):
    (tmp_path / "labels.json").write_text(json.dumps({"a": "up", "b": spelling, "c": "down"}))
    with pytest.warns(RulevecWarning, match="look alike, but count as different: 'up' and"):
        load_labels(tmp_path / "labels.json")
