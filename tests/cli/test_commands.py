import json
import re
import subprocess
import sys
from dataclasses import fields

import pytest
from helpers import FIXTURES, INPUTS, mirror_task

import rulevec
from rulevec.cli.main import main
from rulevec.ttt.settings import Settings

MIRROR = INPUTS / "mirror.json"
VARC = FIXTURES / "parity/tiny-varc.pt"
BRIEF = ["--device", "cpu", "--embed-steps", 2, "--backbone-steps", 2, "--backbone-scale", 2]


def test_solve_shows_attempts_votes_the_verdict_and_neighbours(cli):
    status, out, _ = cli("solve", "arc1/train:007bbfb7", "--method", "embed")
    assert status == 0
    assert out.startswith("007bbfb7  solved")
    assert re.search(r"attempt 1 ✓ right.*\n.*\d+ of \d+ votes", out)
    assert re.search(r"Nearest training tasks\n007bbfb7.*\nsimilarity 0\.[6-9].*\ncopy", out)


def test_solve_and_score_agree_on_a_run_and_its_submission(cli_json, tmp_path):
    summary = cli_json("solve", MIRROR, *BRIEF, "--out", tmp_path, "--seed", 3)
    assert set(summary) == {"model", "backbone", "settings", "run", "tasks", "scores"}
    assert set(summary["tasks"]["mirror"]) == {
        "solved",
        "attempts",
        "neighbours",
        "error",
        "seen",
        "steps_left_out",
    }
    assert (summary["settings"]["method"], summary["settings"]["seed"]) == ("two-step", 3)
    assert set(summary["scores"]["pass@2"]) == {"task", "fractional", "pair"}
    for source in (tmp_path, tmp_path / "submission.json"):
        assert cli_json("score", source, MIRROR) == summary["scores"]


def test_a_task_without_answers_is_not_scored_rather_than_wrong(cli, cli_json):
    arguments = ("solve", INPUTS / "other/no-answers.json", *BRIEF, "--model", VARC)
    status, out, _ = cli(*arguments)
    assert (status, "not scored" in out, "0%" in out) == (0, True, False)
    assert cli_json(*arguments)["scores"] is None


def test_a_set_is_listed_with_its_failures_and_scores(cli, tmp_path):
    tasks = [*(mirror_task(f"t{n}", n) for n in range(3)), mirror_task("[wide]", side=70, pairs=1)]
    (tmp_path / "set.json").write_text(json.dumps({task.id: task.to_json() for task in tasks}))
    status, out, err = cli("solve", tmp_path, *BRIEF, "--model", VARC)
    assert status == 0
    assert re.search(r"\[wide\] +failed", out)
    assert "Tasks scored: 4" in out
    assert "4 of 4 tasks" in err


def test_embed_makes_a_run_that_similar_can_search(cli, cli_json, tmp_path):
    vectors = cli_json("embed", MIRROR, *BRIEF, "--out", tmp_path)["embeddings"]
    assert vectors["mirror"] == rulevec.load_run(tmp_path).embeddings["mirror"].vector.tolist()
    found = cli_json("similar", INPUTS / "same/floats.json", *BRIEF, "--among", tmp_path)
    same = {"id": "mirror", "similarity": pytest.approx(1), "looks_alike": pytest.approx(1)}
    same |= {
        "words": "Mirror left to right",
        "other_words": None,
        "explains": None,
        "disguise": None,
    }
    assert found == {"floats": [same | {"set": str(tmp_path), "relation": "copy"}]}
    assert "similarity 1.00" in cli("similar", MIRROR, *BRIEF, "--among", tmp_path)[1]
    assert "fitted: 1 of 1" in cli("embed", MIRROR, *BRIEF, "--out", tmp_path)[1]
    assert "no answers" in cli("score", tmp_path, MIRROR)[2]


def test_show_prints_the_task_and_warns_once_of_null_cells(cli):
    status, out, err = cli("show", INPUTS / "same/editor-export.json", "--json")
    assert (status, json.loads(out)) == (0, {"editor-export": json.loads(MIRROR.read_text())})
    assert re.fullmatch(r"rulevec: warning: .* null cells as black \(0\)\n", err)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", "arc1/eval:27f8ce4e"], "did you mean '27f8ce4f'"),
        (["show", "arc3/eval"], "neither a file"),
        (["solve", MIRROR, "--model", "absent.pt"], "no model at absent.pt"),
        (["solve", MIRROR, "--model", MIRROR], "not a checkpoint"),
        (["solve", MIRROR, "--model", INPUTS], "model.json"),
        (["solve", MIRROR, "--device", "tpu"], "not available"),
        (["solve", MIRROR, "--out", MIRROR / "run"], "cannot write"),
        (["solve", MIRROR, "--views", 0], "views must be"),
        (["similar", MIRROR, "--top", 0], "at least 1"),
        (["similar", MIRROR, "--among", INPUTS], "not a run folder"),
        (["score", "absent.json", MIRROR], "cannot read absent.json"),
        (["embed", INPUTS / "refuse/too-wide.json"], r"too-wide.json: .*1×\d\d.*30×30"),
        *((["solve", path], path.name) for path in sorted((INPUTS / "refuse").iterdir())),
    ],
)
def test_a_mistake_is_one_line_and_status_2(cli, arguments, message):
    status, out, err = cli(*arguments)
    assert (status, out) == (2, "")
    assert re.fullmatch(f"rulevec: error: .*{message}.*\n", err)


def test_every_setting_has_a_flag(capsys):
    with pytest.raises(SystemExit):
        main(["solve", "--help-all"])
    help = capsys.readouterr().out
    for setting in fields(Settings):
        flag = "--" + setting.name.replace("_", "-")
        assert f"{flag} " in help


@pytest.mark.parametrize("arguments", [["--help"], ["solve", "--help"], ["show", str(MIRROR)]])
def test_what_needs_no_model_never_imports_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "rulevec", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "rulevec.cli.main" in done.stderr
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)


def test_apply_runs_a_known_rule_on_a_grid_that_it_never_saw(cli, cli_json):
    grid = [[1, 2, 0], [0, 3, 0], [4, 0, 0]]
    (ranked,) = cli_json("apply", "67a3c6ac", "--to", json.dumps(grid))  # its rule: mirror
    assert ranked[0]["grid"] == [row[::-1] for row in grid]
    assert cli_json("apply", "67a3c6ac=1", "007bbfb7=0", "--to", json.dumps(grid)) == [ranked]
    (ranked,) = cli_json("apply", "007bbfb7", "--to", "arc1/train:007bbfb7", "--views", 2)
    assert ranked[0]["grid"] == rulevec.load_tasks("arc1/train")[0].test[0].output.tolist()


def test_apply_runs_a_chain_and_refuses_to_blend_in_silence(cli, cli_json):
    twice, mirror, to = "a416b8f3", "67a3c6ac", ("--to", "[[1,2,0],[0,3,3],[4,0,5]]", "--views=2")
    ((best, *_),) = cli_json("apply", mirror, "then", twice, *to)
    assert best["grid"] == [2 * row for row in ([0, 2, 1], [3, 3, 0], [5, 0, 4])]
    status, _, err = cli("apply", mirror, twice, *to)
    assert (status, f"{mirror} then {twice}" in err, f"{mirror}=0.5" in err) == (2, True, True)
    assert cli("apply", mirror, "then", *to)[0] == 2


def test_apply_takes_a_fitted_rule_from_a_run(cli, cli_json, tmp_path, bundled):
    run = rulevec.embed(bundled, mirror_task("x=1"), out=tmp_path, embed_steps=2)
    (ranked,) = cli_json("apply", "x=1", "--among", tmp_path, "--to", "[[1,2]]", "--device", "cpu")
    expected = rulevec.apply(bundled, run.embeddings["x=1"], [[1, 2]])
    assert [c["grid"] for c in ranked] == [c.grid.tolist() for c in expected]


@pytest.mark.parametrize(
    ("rule", "cause"), [("nothing", "no embedding"), ("007bbfb7=0,5", "-0.5"), ("a=nan", "no emb")]
)
def test_apply_names_a_bad_rule(cli, rule, cause):
    status, _, err = cli("apply", rule, "--to", "[[1]]")
    assert (status, cause in err) == (2, True)


def test_overlap_prints_its_rows(cli, cli_json):
    pair = ("overlap", "arc1/train:40853293", "arc1/eval")
    found = {"a": "40853293", "b": "070dd51e", "kind": "identical", "pairs": 3, "differences": []}
    assert cli_json(*pair) == [found]
    assert "1 of 1 (1 identical)" in cli(*pair)[1]


def test_solve_and_score_say_that_the_model_saw_a_task(cli, cli_json, tmp_path):
    tasks = "arc1/eval:070dd51e"
    solving = ("solve", tasks, "--method", "embed", "--views", 1, "--out", tmp_path, *BRIEF)
    for command in (solving, ("score", tmp_path, tasks)):
        assert "trained on 1 of these: 070dd51e" in cli(*command)[1]
    assert cli_json(*solving)["tasks"]["070dd51e"]["seen"]


def test_rerank_reads_a_weight_after_a_files_name(cli, tmp_path, monkeypatch):
    given = {}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rulevec, "rerank", lambda _, paths, *__, **k: given.update(k, paths=paths))
    (tmp_path / "lr=0.1").touch()
    tasks = f"--tasks={INPUTS}/mirror.json"
    assert cli("rerank", "a.json=0.6", "lr=0.1", "b.json", tasks)[0] == 0
    assert list(map(str, given["paths"])) == ["a.json", "lr=0.1", "b.json"]
    assert given["weights"] == [0.6, None, None]
    assert "'high' is not a weight" in cli("rerank", "a.json=high", tasks)[2]
