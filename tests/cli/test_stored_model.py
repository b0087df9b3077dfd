"""With several bundled models, stored work finds its own without a flag."""

import pytest
from helpers import BRIEF, mirror_task, random_model

import rulevec
from rulevec.checkpoints import bundled

TASKS = [mirror_task(id, seed) for seed, id in enumerate(("one", "two"))]
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in BRIEF.items()]


@pytest.fixture
def older(tiny, tmp_path, monkeypatch):
    """A bundled model that is not the default, and a run that it made."""
    monkeypatch.chdir(tmp_path)
    rulevec.save_model(tiny, tmp_path / "models/older")
    folders = bundled.folders() | {"older": tmp_path / "models/older"}
    monkeypatch.setattr(bundled, "folders", lambda: folders)
    rulevec.save_pack(TASKS, "tasks.pack")
    rulevec.export_embeddings(rulevec.solve(tiny, TASKS[0], out="run", **BRIEF).embeddings, "e.npz")
    return tiny


def test_commands_take_the_model_of_the_run_or_file_that_they_are_given(older, cli, cli_json):
    resumed = cli_json("solve", "tasks.pack", "--out", "run", *FLAGS)
    assert (resumed["backbone"], list(resumed["tasks"])) == (
        older.embeddings.backbone,
        ["one", "two"],
    )
    for among in ("run", "e.npz"):
        assert (
            cli_json("similar", "tasks.pack:one", "--among", among, *FLAGS)["one"][0]["id"] == "one"
        )
    assert len(cli_json("apply", "one", "--among", "run", "--to", "[[1]]")) == 1
    assert cli("report", "run")[0] == 0


def test_a_mismatch_names_the_model_to_load(older, cli):
    with pytest.raises(rulevec.RulevecError, match=r"load_model\('older'\)"):
        rulevec.solve(random_model(seed=1), TASKS, out="run", **BRIEF)
    status, _, err = cli("solve", "tasks.pack", "--out", "run", "--model", bundled.DEFAULT)
    assert (status, "--model older" in err) == (2, True)
