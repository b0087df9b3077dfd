import json
import shutil

import numpy as np
import pytest

import rulevec
from rulevec.checkpoints import difference
from rulevec.checkpoints.bundled import folders, name_of


def test_each_bundled_model_is_found_by_its_name_and_by_its_hash(untaught, bundled):
    assert sorted(folders()) == ["arc1-10m", "taught-10m"]
    for model in (untaught, bundled):
        assert name_of(model.embeddings.backbone[:12]) == model.name
    assert (name_of(""), name_of("0" * 12)) == (None, None)
    with pytest.raises(rulevec.RulevecError, match="arc1-10m, taught-10m"):
        rulevec.load_model("taught")


def test_the_taught_model_shares_the_old_rules_and_knows_every_word(untaught, bundled):
    old = untaught.embeddings
    assert np.array_equal(bundled.embeddings.subset(old.ids).vectors, old.vectors)
    assert bundled.variant_rows.numbers.keys() == set(bundled.embeddings.ids)
    assert list(bundled.words) == [word.text for word in rulevec.Family().words]


def test_no_bundled_model_was_trained_on_an_evaluation_task(bundled):
    scored = [id for name in ("arc1/eval", "arc2/eval") for id in rulevec.load_tasks(name).ids]
    assert not bundled.exposure.ids.intersection(scored)


def test_the_package_stays_under_41_mib():
    files = folders()["arc1-10m"].parents[1].rglob("*")
    assert sum(f.stat().st_size for f in files if f.is_file() and f.suffix != ".pyc") < 41 * 2**20


def test_a_copy_that_an_earlier_version_saved_gets_the_bundled_calibration(untaught, tmp_path):
    shutil.copy(untaught.folder / "weights.safetensors", tmp_path)
    manifest = json.loads((untaught.folder / "model.json").read_text()) | {"version": 3}
    del manifest["calibration"]
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    assert rulevec.load_model(tmp_path, device="cpu").calibration == untaught.calibration


def test_a_difference_comes_back_within_half_a_step():
    rng = np.random.default_rng(0)
    base = {"a": rng.normal(size=(8, 500)).astype(np.float32)}
    arrays = {"a": base["a"] + rng.normal(0, 0.1, (8, 500)), "new": rng.normal(size=(2, 3, 50))}
    arrays |= {"exact": np.arange(3), "zero": np.zeros((2, 4))}
    stored = difference.encode(arrays, base, {"a": 0.2, "new": 0.1, "zero": 0.1})
    back = difference.decode(stored, base)
    assert 8 * stored["a.codes"].size / base["a"].size < 5
    for name, array in arrays.items():
        assert (np.abs(back[name] - array) <= 0.501 * stored.get(f"{name}.steps", 0)).all()
