"""`log_probability`, `rerank`, `compare`, scores by label, and shards."""

import json
import math

import numpy as np
import pytest
from helpers import BRIEF, files_of, fit, mirror_task

import rulevec
from rulevec import RulevecError, RulevecWarning
from rulevec.tasks.task import Tags
from rulevec.tools.judging.estimates import paired_difference

TASKS = [mirror_task(id, seed) for seed, id in enumerate("abcdefg")]
GRID, ANSWER = TASKS[0].test[0].input, TASKS[0].test[0].output


def test_a_log_probability_is_the_loss_summed_over_the_answer_and_its_border(tiny):
    task = mirror_task(side=10)  # it fills the canvas, so there is one placement
    fitted, (pair,) = fit(tiny, task, method="embed"), task.test
    expected = -(11**2) * float(rulevec.loss(tiny, fitted.embedding, [pair]))
    assert fitted.log_probability(pair.input, pair.output) == pytest.approx(expected, rel=1e-5)


def test_the_probabilities_of_two_stages_are_averaged(tiny):
    first, last, both = (
        fit(tiny, backbone_rate=1e-5, **options).log_probability(GRID, ANSWER)
        for options in ({"method": "embed"}, {"voters": "last"}, {})
    )
    assert math.exp(both) == pytest.approx((math.exp(first) + math.exp(last)) / 2)


def test_a_known_rules_answer_beats_wrong_cells_and_sizes_in_every_variant(bundled):
    start, right = bundled.embeddings["67a3c6ac"], np.asarray(ANSWER)
    fitted = fit(bundled, TASKS[0], method="embed", start=start, embed_rate=0, variants=3)
    wrong = [GRID, right[:2], np.pad(right, (0, 1)), np.where(np.eye(3), 9 - right, right)]
    assert fitted.log_probability(GRID, ANSWER) > -0.1
    assert max(fitted.log_probability(GRID, each) for each in wrong) < -5


def attempts(*grids):
    return [{f"attempt_{n}": np.asarray(g).tolist() for n, g in enumerate(grids, 1)}]


def test_rerank_pools_all_attempts_and_puts_first_the_one_that_it_is_sure_of(cli, tmp_path):
    tasks = [task.without_answers() for task in TASKS[:3]]
    one = {"a": attempts(GRID, np.zeros((40, 40), int)), "b": attempts([[1]], [[1]])}
    (tmp_path / "one.json").write_text(json.dumps(one))
    (tmp_path / "two.json").write_text(json.dumps({"a": attempts(GRID, [[3]], ANSWER)}))
    rulevec.save_pack(tasks, tmp_path / "tasks.pack")
    command = ["rerank", tmp_path / "one.json", tmp_path / "two.json", "--method=embed"]
    command += ["--tasks", tmp_path / "tasks.pack", "--out", tmp_path / "best.json"]
    assert cli(*command, "--embed-scale=1", "--views=32")[0] == 0  # eight would not make it sure
    assert json.loads((tmp_path / "best.json").read_text()) == {
        "a": attempts(ANSWER, GRID),
        "b": attempts([[1]], [[1]]),
        "c": attempts(*[np.zeros((2, 2), int)] * 2),
    }
    status, _, err = cli(*command)
    assert (status, "--replace" in err) == (2, True)


@pytest.mark.parametrize("names", ["right", "right run", "run right", "run other right"])
def test_rerank_loses_no_answer_of_a_solver_that_is_all_right(tiny, names):
    inputs = {
        "right": solving("abcdefg"),
        "run": rulevec.solve(tiny, TASKS, **BRIEF | {"views": 8}),
        "other": rulevec.solve(tiny, TASKS, seed=1, **BRIEF | {"views": 8}),
    }
    found = rulevec.rerank(tiny, [inputs[name] for name in names.split()], TASKS, **BRIEF)
    assert rulevec.score(inputs["run"], TASKS).pass_at_2.task.value == 0
    assert rulevec.score(found, TASKS).pass_at_2.task.value == 100


@pytest.mark.parametrize("flags", [[], ["--replace"]])
def test_rerank_replaces_no_input_and_no_other_file(tiny, cli, tmp_path, flags):
    (tmp_path / "t.json").write_text(json.dumps({t.id: t.to_json() for t in TASKS}))
    (tmp_path / "other.json").write_text(json.dumps(TASKS[0].to_json()))
    (tmp_path / "a.json").write_text(json.dumps(solving("a")))
    rulevec.solve(tiny, TASKS[0], out=tmp_path / "run", **BRIEF)
    before = files_of(tmp_path)
    command = ["rerank", tmp_path / "a.json", tmp_path / "run", "--tasks", f"{tmp_path}/t.json:a"]
    for name in ("t.json", "a.json", "run/submission.json", "other.json"):
        status, _, err = cli(*command, "--out", tmp_path / name, *flags)
        assert (status, "--replace" in err, files_of(tmp_path)) == (2, False, before)


def test_rerank_resumes_and_keeps_the_order_where_it_cannot_fit(tiny, tmp_path):
    def stop(done, total):
        if done > 3.01:  # a, b, and the one that is refused
            raise KeyboardInterrupt

    tasks, out, steps = [*TASKS[:3], mirror_task("wide", side=11)], tmp_path / "best.json", []
    given = [{task.id: attempts([[1]], [[2, 2]]) for task in tasks}]
    with pytest.raises(KeyboardInterrupt):
        rulevec.rerank(tiny, given, tasks, out=out, progress=stop, on_step=steps.append, **BRIEF)
    assert [path.name for path in tmp_path.iterdir()] == ["best.json.work"]
    with pytest.raises(RulevecError, match=r"seed 0 \(now 1\)"):
        rulevec.rerank(tiny, given, tasks, out=out, seed=1, **BRIEF)
    steps.clear()
    with pytest.warns(RulevecWarning, match="solvers decide 1 task .* 'wide'"):
        resumed = rulevec.rerank(tiny, given, tasks, out=out, on_step=steps.append, **BRIEF)
    assert ({step.task for step in steps}, resumed["wide"]) == ({"c"}, given[0]["wide"])
    with pytest.warns(RulevecWarning):
        assert json.loads(out.read_text()) == rulevec.rerank(tiny, given, tasks, **BRIEF)
    assert [path.name for path in tmp_path.iterdir()] == ["best.json"]


def solving(right, tried="abcdefg", second=""):
    def entry(task):
        answer = task.test[0].output
        return attempts(
            answer if task.id in right else [[0]], answer if task.id in second else [[0]]
        )

    return {task.id: entry(task) for task in TASKS if task.id in tried}


def test_compare_counts_a_missing_task_as_wrong():
    only_its_right_ones, more = solving("ab", tried="ab"), solving("acde")
    found = rulevec.compare(only_its_right_ones, more, TASKS)
    assert (found.tasks, found.only_a, found.only_b) == (7, ("b",), ("c", "d", "e"))
    assert found.a == rulevec.score(only_its_right_ones, TASKS).pass_at_2.task


def test_compare_names_the_tasks_that_a_model_was_trained_on(tiny, cli, cli_json, tmp_path):
    rulevec.solve(tiny, TASKS[2:4], out=tmp_path / "run", **BRIEF)
    rulevec.save_pack(TASKS[2:4], tmp_path / "t.pack")
    (tmp_path / "theirs.json").write_text(json.dumps(solving("c", tried="cd")))
    command = [
        "compare",
        tmp_path / "theirs.json",
        tmp_path / "run",
        "--tasks",
        tmp_path / "t.pack",
    ]
    assert cli_json(*command)["seen"] == ["c"]
    assert "The model was trained on 1 of these: c" in cli(*command)[1]


def test_compare_pairs_the_tasks_that_both_tried_on_request(cli, cli_json, tmp_path):
    a, b = solving("abcg", second="d"), solving("ae", tried="abcdef")
    found = rulevec.compare(a, b, TASKS, attempted=True)
    assert (found.tasks, found.only_a, found.only_b, found.not_shared) == (
        6,
        ("b", "c", "d"),
        ("e",),
        ("g",),
    )
    assert (found.difference.value, found.p_value) == pytest.approx((100 / 3, 0.625))
    for name, content in (("a", a), ("b", b), ("tasks", {t.id: t.to_json() for t in TASKS})):
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    command = [
        "compare",
        tmp_path / "a.json",
        tmp_path / "b.json",
        "--tasks",
        tmp_path / "tasks.json",
    ]
    assert cli_json(*command, "--k", 1)["only_a"] == ["b", "c", "g"]
    assert "A missing task counts as wrong" in cli(*command)[1]
    out = cli(*command, "--attempted")[1]
    assert ("A less B: +33.3 points" in out, "Only tasks that both tried" in out) == (True, True)
    with pytest.raises(RulevecError, match="share no task"):
        rulevec.compare(solving("", "a"), solving("", "b"), TASKS, attempted=True)


@pytest.mark.parametrize(
    ("trials", "win", "loss"), [(30, 0.1, 0.02), (100, 0.07, 0.03), (400, 0.2, 0.2)]
)
def test_the_paired_interval_covers_the_truth_95_times_in_100(trials, win, loss):
    draws = np.random.default_rng(0).multinomial(trials, [win, loss, 1 - win - loss], 4000)
    intervals = [paired_difference(wins, losses, trials) for wins, losses, _ in draws.tolist()]
    assert 0.94 <= np.mean([i.low <= 100 * (win - loss) <= i.high for i in intervals]) <= 0.985


def test_attempted_scores_only_what_was_tried_and_says_so(tiny, cli, cli_json, tmp_path):
    tasks = [*TASKS, mirror_task("wide", side=11)]
    rulevec.solve(tiny, tasks[-3:], out=tmp_path / "run", **BRIEF)
    rulevec.save_pack(tasks, tmp_path / "tasks.pack")
    command = ["score", tmp_path / "run", tmp_path / "tasks.pack"]
    found = cli_json(*command, "--attempted")
    assert (found["tasks"], found["missing"], found["not_attempted"]) == (
        3,
        ["wide"],
        list("abcde"),
    )
    assert "Only attempted tasks count; left out: 5" in cli(*command, "--attempted")[1]
    assert (cli_json(*command)["tasks"], "not_attempted" in cli_json(*command)) == (8, False)


def test_scores_break_down_by_label_and_by_each_tag():
    labels = {"a": "x", "b": Tags(("x", "y")), "c": "y", "d": "y", "e": ("1", "2"), "oak": "x"}
    with pytest.warns(RulevecWarning, match="oak"):
        found = rulevec.score(solving("abg"), TASKS, labels=labels)
    assert {
        name: (s.tasks, round(s.pass_at_2.task.value)) for name, s in found.by_label.items()
    } == {
        "(no label)": (2, 50),
        "1, 2": (1, 0),
        "x": (2, 100),
        "y": (3, 33),
    }
    assert found.to_json()["labels"]["x"]["tasks"] == 2


@pytest.mark.parametrize("options", [{}, {"method": "embed", "embed_batch": 5}])
@pytest.mark.parametrize("numbers", [(0, 1), (1, 2, 3, 4)])
def test_merged_shards_equal_an_unsharded_run_byte_for_byte(tiny, tmp_path, options, numbers):
    tasks = [mirror_task("wide", side=11), *TASKS]
    rulevec.solve(tiny, tasks, out=tmp_path / "whole", **BRIEF | options)
    runs = [
        rulevec.solve(
            tiny, tasks, out=tmp_path / str(n), shard=(n, len(numbers)), **BRIEF | options
        )
        for n in numbers
    ]
    assert sum(len(run.results) for run in runs) == len(tasks) > max(len(r.results) for r in runs)
    rulevec.merge(*(tmp_path / str(n) for n in numbers), out=tmp_path / "merged")
    assert files_of(tmp_path / "merged") == files_of(tmp_path / "whole")


def test_the_commands_shard_and_merge_and_tell_of_what_is_absent(tiny, cli, cli_json, tmp_path):
    rulevec.save_pack(TASKS[:2], tmp_path / "tasks.pack")
    rulevec.save_model(tiny, tmp_path / "model")
    command = ["solve", tmp_path / "tasks.pack", "--model", tmp_path / "model", "--embed-steps", 1]
    command += ["--backbone-steps", 1]
    assert list(cli_json(*command, "--shard", "1/3", "--out", tmp_path / "1")["tasks"]) == ["b"]
    assert cli(*command, "--shard", "2/3", "--out", tmp_path / "2")[0] == 0
    status, out, err = cli("merge", tmp_path / "1", tmp_path / "2", "--out", tmp_path / "all")
    assert (status, "holds 1 of 2 tasks" in " ".join(out.split())) == (0, True)
    assert "lacks 1 of its 2 tasks: a" in err
    assert cli(*command, "--shard", "0/3", "--out", tmp_path / "0")[0] == 0
    assert cli("merge", tmp_path / "0", "--out", tmp_path / "all")[2] == ""
    for wrong in ("4/3", "1", "1/0"):
        assert "--shard must be I/N" in cli(*command, "--shard", wrong)[2]


def test_runs_that_differ_are_not_merged(tiny, tmp_path):
    rulevec.solve(tiny, TASKS[0], out=tmp_path / "a", **BRIEF)
    rulevec.solve(tiny, TASKS[1], out=tmp_path / "b", seed=1, **BRIEF)
    rulevec.solve(tiny, mirror_task("a", 9), out=tmp_path / "c", **BRIEF)
    before = files_of(tmp_path)
    for other, message in (("b", r"seed 1 \(now 0\)"), ("c", "different task with the id 'a'")):
        with pytest.raises(RulevecError, match=message):
            rulevec.merge(tmp_path / other, out=tmp_path / "a") if other == "c" else rulevec.merge(
                tmp_path / "a", tmp_path / other, out=tmp_path / "new"
            )
    assert files_of(tmp_path) == before


def stop_at(count):
    def progress(done, total):
        if done > count:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("command", [rulevec.solve, rulevec.embed])
def test_merge_counts_the_tasks_of_a_shard_that_was_stopped(tiny, tmp_path, command):
    options = BRIEF | {"method": "full"}
    command(tiny, TASKS, out=tmp_path / "0", shard=(0, 2), **options)
    with pytest.raises(KeyboardInterrupt):
        command(tiny, TASKS, out=tmp_path / "1", shard=(1, 2), progress=stop_at(1.2), **options)
    with pytest.warns(RulevecWarning, match="lacks 2 of its 7 tasks: d, f$"):
        rulevec.merge(tmp_path / "0", tmp_path / "1", out=tmp_path / "all")


def test_merge_counts_the_tasks_that_fell_between_two_lists(tiny, tmp_path):
    for number, tasks in enumerate((TASKS[:4], TASKS[1:4])):
        rulevec.solve(tiny, tasks, out=tmp_path / str(number), shard=(number, 2), **BRIEF)
    with pytest.warns(RulevecWarning, match="lacks 2 of its 4 tasks: b, d$"):
        rulevec.merge(tmp_path / "0", tmp_path / "1", out=tmp_path / "all")


def test_a_run_that_gains_tasks_has_no_submission_until_it_has_them_all(tiny, tmp_path):
    rulevec.solve(tiny, TASKS[:1], out=tmp_path, **BRIEF)
    with pytest.raises(KeyboardInterrupt):
        rulevec.solve(tiny, TASKS[:3], out=tmp_path, progress=stop_at(2.2), **BRIEF)
    assert not (tmp_path / "submission.json").exists()
    rulevec.solve(tiny, TASKS[:3], out=tmp_path, **BRIEF)
    assert list(json.loads((tmp_path / "submission.json").read_text())) == ["a", "b", "c"]
