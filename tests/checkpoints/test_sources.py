import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import FIXTURES

from rulevec import RulevecError, load_model, load_tasks, save_model
from rulevec.engine.devices import find_device


def assert_same(one, other):
    assert one.embeddings.backbone == other.embeddings.backbone
    assert one.embeddings.ids == other.embeddings.ids
    assert np.array_equal(one.embeddings.vectors, other.embeddings.vectors)


@pytest.fixture
def saved(tiny, tmp_path):
    save_model(tiny, tmp_path / "model")
    return tmp_path / "model"


def test_a_saved_model_loads_exactly_and_is_never_replaced(tiny, saved):
    assert_same(load_model(saved), tiny)
    with pytest.raises(RulevecError, match="already holds a model"):
        save_model(tiny, saved)


def test_the_bundled_model_knows_the_training_tasks(bundled, untaught):
    assert untaught.embeddings.ids == load_tasks("arc1/train").ids
    assert set(bundled.embeddings) - set(untaught.embeddings) <= set(load_tasks("arc2/clean").ids)


def test_one_flipped_bit_in_the_weights_is_noticed(saved):
    data = bytearray((saved / "weights.safetensors").read_bytes())
    data[-1] ^= 1
    (saved / "weights.safetensors").write_bytes(data)
    with pytest.raises(RulevecError, match=r"weights.safetensors: damaged"):
        load_model(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "upgrade rulevec"),
        (
            {
                "architecture": {
                    "canvas": 12,
                    "patch": 2,
                    "width": 16,
                    "depth": 2,
                    "heads": 1,
                    "mlp": 24,
                }
            },
            "damaged",
        ),
        ({"defaults": {"embed_scale": -1}}, "embed_scale must be at least 0"),
        ({"format": "other"}, "not a rulevec-model file"),
        ({"architecture": {}}, "damaged"),
        ({"task_ids": ["a"]}, "expected 1 task embeddings"),
    ],
)
def test_a_wrong_manifest_is_refused(saved, change, message):
    manifest = saved / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(RulevecError, match=message):
        load_model(saved)


@pytest.mark.parametrize("content", [torch.zeros(2), [], {"model_state": {}, "config": {}}])
def test_another_kind_of_checkpoint_is_refused(tmp_path, content):
    torch.save(content, tmp_path / "other.pt")
    with pytest.raises(RulevecError, match="not a VARC ViT checkpoint"):
        load_model(tmp_path / "other.pt")


def test_objects_in_a_checkpoint_are_never_unpickled(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return Path.mkdir, (tmp_path / "made",)

    torch.save({"model_state": MakesFolder()}, tmp_path / "objects.pt")
    with pytest.raises(RulevecError, match="never loaded"):
        load_model(tmp_path / "objects.pt")
    assert not (tmp_path / "made").exists()


def test_only_a_model_folder_hides_the_model_of_its_name(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "rulevec.checkpoints.load.fetch", lambda _: FIXTURES / "parity/tiny-varc.pt"
    )
    monkeypatch.chdir(tmp_path)
    for name in ("varc", "default"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "README.md").write_text("a clone of something")
    assert load_model("varc").name == "varc"
    assert load_model("default").name == load_model().name
    save_model(tiny, "varc")
    assert_same(load_model("varc"), tiny)


def test_a_device_is_found_under_the_name_that_it_prints(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert find_device(str(find_device("mps"))) == torch.device("mps:0")
