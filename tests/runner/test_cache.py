"""Without `--out`, a command reuses all that is still right, and nothing else."""

import json
import os
import time
from pathlib import Path

import pytest
from helpers import FIXTURES, mirror_task

import rulevec
from rulevec.runner import cache as spare
from rulevec.storage.files import write_bytes
from rulevec.storage.folders import locked
from rulevec.ttt.methods import Fitter

TASKS = [mirror_task(id, seed) for seed, id in enumerate("abcd")]
MODEL = ["--model", FIXTURES / "formats/model-2", "--embed-steps=2", "--backbone-steps=1"]


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs a command on tasks, and returns its JSON and the ids of the tasks that it fitted."""
    fitted, fit = set(), Fitter.fit

    def watched(self, tasks, *more):
        fitted.update(task.id for task in tasks)
        return fit(self, tasks, *more)

    def call(command, tasks, *flags, name="t.pack"):
        fitted.clear()
        rulevec.save_pack(tasks, tmp_path / name)
        status, out, err = cli(command, tmp_path / name, *MODEL, *flags, "--json")
        assert status == 0, err
        return json.loads(out), "".join(sorted(fitted))

    monkeypatch.setattr(Fitter, "fit", watched)
    return call


@pytest.mark.parametrize("command", ["solve", "embed", "explain"])
def test_only_a_mended_or_new_task_is_fitted(run, cache, command):
    mended = [*TASKS[:3], mirror_task("d", 9)]
    assert run(command, TASKS)[1] == "abcd"
    assert run(command, mended)[1] == "d"
    assert len(list((cache / "runs").iterdir())) == 1
    assert run(command, [*mended, mirror_task("e", 5)], name="copy.pack")[1] == "e"


def test_the_folder_holds_only_the_latest_set(run):
    run("solve", [*TASKS, mirror_task("gone", 7)])
    folder = Path(run("solve", TASKS)[0]["run"])
    submitted = json.loads((folder / "submission.json").read_text())
    assert list(rulevec.load_run(folder).results) == list(submitted) == list("abcd")


def test_another_precision_is_fitted_anew(run):
    run("embed", TASKS, "--precision=bfloat16")
    found, fitted = run("embed", TASKS, "--precision=float32")
    assert (found["settings"]["precision"], fitted) == ("float32", "abcd")
    assert run("embed", TASKS)[1] == ""


def test_an_edit_to_rulevec_itself_is_fitted_anew(run, monkeypatch):
    run("embed", TASKS)
    monkeypatch.setattr(spare, "hash_source", lambda _: "edited")
    assert run("embed", TASKS)[1] == "abcd"


def test_damage_in_the_cache_costs_only_the_damaged_result(run):
    folder = Path(run("embed", TASKS)[0]["run"])
    next(folder.glob("tasks/b-*")).write_text('{"format": ')
    (folder / "run.json").write_text("")
    assert run("embed", TASKS)[1] == "b"


def test_a_cache_that_cannot_be_written_gives_the_answer_and_a_warning(cli, tmp_path, monkeypatch):
    rulevec.save_pack(TASKS, tmp_path / "t.pack")
    monkeypatch.setenv("RULEVEC_CACHE", str(tmp_path / "t.pack"))  # not even root can write in it
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    status, out, err = cli("solve", tmp_path / "t.pack", *MODEL, "--json")
    assert (status, list(json.loads(out)["tasks"])) == (0, list("abcd"))
    assert "warning: cannot write" in err


def test_the_oldest_folders_go_when_the_cache_is_full_unless_they_are_in_use(
    run, cache, monkeypatch
):
    for age, name in enumerate(["new", "old", "busy"], 1):
        write_bytes(path := cache / "runs" / name / ".used", bytes(600_000))
        os.utime(path, (age, 1000 - age))
    write_bytes(cache / "runs/mine/run.json", bytes(600_000))
    monkeypatch.setattr(spare, "MAX_BYTES", 1_000_000)
    with locked(cache / "runs/busy"):
        folder = Path(run("embed", TASKS)[0]["run"])
    left = {path.name for path in (cache / "runs").iterdir()}
    assert left == {"new", "busy", "mine", folder.name}


def test_json_holds_both_vectors_of_a_chain(run):
    found, _ = run("embed", TASKS, "--depth=2")
    chain = rulevec.load_run(found["run"]).embeddings["a"].chain
    assert (len(chain), found["embeddings"]["a"]) == (2, chain.tolist())


def test_a_replace_that_a_scanner_blocks_is_tried_again(tmp_path, monkeypatch):
    def replace(source, target, real=os.replace):
        if len(pauses) < blocked:
            raise PermissionError(13, "Access is denied")
        real(source, target)

    pauses, blocked = [], 3
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(os, "replace", replace)
    write_bytes(tmp_path / "file", b"new")
    blocked = 99
    with pytest.raises(rulevec.RulevecError, match="Access is denied"):
        write_bytes(tmp_path / "file", b"newer")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]
