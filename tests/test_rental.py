import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import rental
import safetensors.numpy
from helpers import mirror_task

import rulevec


@pytest.fixture
def machine(tmp_path, monkeypatch):
    for name in ("KIT", "KEPT"):
        monkeypatch.setattr(rental, name, tmp_path / name)
    monkeypatch.setattr(rental, "fit_in_room", lambda: None)
    monkeypatch.syspath_prepend(tmp_path)  # so that the path and the variables are put back
    for name in ("PYTHONPATH", "PYTHONUNBUFFERED", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "1")
    for name in ("KIT", "scratch"):
        (tmp_path / name).mkdir()
    return rental.Rental(tmp_path / "out", 5, tmp_path / "scratch", "cpu")


def test_a_model_comes_back_in_parts_and_travels_again_as_a_difference(machine, tmp_path):
    taught = rulevec.load_model("taught-10m", device="cpu")
    rulevec.save_model(taught, tmp_path / "trained")
    assert machine.newest == "arc1-10m"
    machine.hand_back(tmp_path / "trained")
    assert machine.newest == str(rental.KEPT)
    assert not zipfile.is_zipfile(machine.out / "model.zip.0")
    assert max(part.stat().st_size for part in machine.out.iterdir()) < 16 * 2**20

    rental.adopt(machine.out)
    back = rulevec.load_model(rental.KIT / "model", device="cpu")
    assert (rental.KIT / "model" / "weights.safetensors").stat().st_size < 9 * 2**20
    assert np.array_equal(back.embeddings.vectors, taught.embeddings.vectors)
    task = mirror_task()
    losses = [float(rulevec.loss(m, m.embeddings["67a3c6ac"], task)) for m in (back, taught)]
    assert losses[0] == pytest.approx(losses[1], abs=0.01)


def test_a_leg_that_fails_returns_the_weights_of_its_last_checkpoint(machine, tmp_path):
    (tmp_path / "failed").mkdir()
    state = {"tasks": np.ones(2, np.float32), "optimiser.0.0": np.ones(2, np.float32)}
    safetensors.numpy.save_file(state, tmp_path / "failed" / "checkpoint.safetensors")
    machine.hand_back(tmp_path / "failed")
    with zipfile.ZipFile(machine.out / "model.zip.0") as archive:
        assert list(safetensors.numpy.load(archive.read("checkpoint.safetensors"))) == ["tasks"]


def test_scores_are_stored_as_they_come_and_leave_out_the_odd_half(machine, tiny, monkeypatch):
    tasks = rulevec.TaskSet([mirror_task("even"), mirror_task("odd", seed=1)])
    brief = replace(tiny, defaults={"embed_steps": 1, "backbone_steps": 1, "turned_views": 1})
    monkeypatch.setattr(rental, "PUBLIC", ())
    monkeypatch.setattr(rulevec, "load_tasks", lambda _: tasks)
    monkeypatch.setattr(rulevec, "load_model", lambda *_, **__: brief)
    rental.scoring(machine.out, "any", "cpu")
    rows = map(json.loads, (machine.out / "scores.jsonl").read_text().splitlines())
    found = [(row["id"], row["method"]) for row in rows]
    assert found == [("even", "embed"), ("even", "two-step"), ("even", "full")]
