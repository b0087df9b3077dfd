import csv
import json
from itertools import product

import numpy as np
import pytest
import torch

import rulevec
from rulevec import Embeddings, RulevecError
from rulevec.cli.main import main

POINTS = list(product(range(-3, 4), repeat=2))
NUMBERS = {f"{prefix}{n}": point for prefix in "ab" for n, point in enumerate(POINTS)}
CLASSES = {id: "left" if x < 0 else "right" for id, (x, _) in NUMBERS.items()}


def table(vectors, prefix="a", backbone="one"):
    ids = [f"{prefix}{n}" for n in range(len(vectors))]
    return Embeddings(ids, np.array(vectors), backbone=backbone, method="embed")


def planar(seed, prefix="a", signal=1.0):
    """The points, far from the origin in 12 dimensions, with a little noise."""
    noise = np.random.default_rng(seed).normal(0, 0.02, (len(POINTS), 12))
    return table(noise + np.pad(signal * np.array(POINTS), ((0, 0), (0, 10))) + 10, prefix)


def test_ranks_agree_with_nearest():
    known, queries = (
        planar(0),
        table(planar(1).vectors + np.random.default_rng(2).normal(size=(49, 12))),
    )
    ranks = rulevec.retrieval_ranks(queries, known)
    assert ranks == {
        id: 1 + [n.id for n in known.nearest(e, 49)].index(id) for id, e in queries.items()
    }
    assert len(set(ranks.values())) > 3


def test_equal_embeddings_do_not_count_as_found():
    same = table(np.ones((5, 3)))
    assert set(rulevec.retrieval_ranks(same, same).values()) == {5}


def test_overlap_is_whole_for_a_turned_table_and_chance_for_an_unrelated_one():
    one, other = (np.random.default_rng(seed).normal(size=(201, 8)) for seed in range(2))
    turned = table(-one[:, ::-1], backbone="another")
    assert rulevec.neighbourhood_overlap(table(one), turned, [1, 50]) == {1: 100, 50: 100}
    assert rulevec.neighbourhood_overlap(table(one), table(other), [50])[50] == pytest.approx(
        25, abs=2
    )


@pytest.mark.parametrize("fit_on", [None, "another table"])
def test_probes_find_what_is_there_and_nothing_else(fit_on):
    def probe(signal, labels, **options):
        known = planar(0, "b", signal) if fit_on else None
        return rulevec.probe(planar(1, signal=signal), labels, fit_on=known, **options)

    assert probe(1, NUMBERS, regression=True).value < 0.2
    assert probe(0, NUMBERS, regression=True).value > 1.9
    assert probe(1, NUMBERS, regression=True).chance == pytest.approx(2)
    assert probe(1, CLASSES).value > 90
    assert probe(0, CLASSES).value < 70


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ({"x": "y"}, {}, "no embedding has a label"),
        (NUMBERS, {}, "too few for 5 folds"),
        (CLASSES, {"regression": True}, "task 'a0' has the label 'left'"),
        (CLASSES, {"folds": 1}, "folds must be from 2"),
        (dict.fromkeys(CLASSES, "same"), {}, "two different labels"),
        (CLASSES, {"fit_on": table(np.eye(12), backbone="other")}, "different backbones"),
    ],
)
def test_an_impossible_probe_is_refused(labels, options, message):
    with pytest.raises(RulevecError, match=message):
        rulevec.probe(planar(0), labels, **options)


def test_pca_lays_several_tables_in_one_plane():
    first, second = rulevec.project(planar(0), planar(1))
    away = np.any(POINTS, axis=1)
    np.testing.assert_allclose(first[away], second[away], atol=0.15)
    assert first.std(axis=0).min() > 0.5


def test_umap_keeps_two_clusters_apart_and_leaves_torch_its_threads():
    pytest.importorskip("umap")
    noise = np.random.default_rng(0).normal(0, 0.05, (2, 16, 6))
    ones = Embeddings(
        map(str, range(32)), (np.eye(6)[:2, None] + noise).reshape(32, 6), backbone="", method=""
    )
    threads = torch.get_num_threads()
    (points,) = rulevec.project(ones, method="umap")
    assert torch.get_num_threads() == threads
    clusters = points.reshape(2, 16, 2)
    assert np.linalg.norm(np.subtract(*clusters.mean(axis=1))) > 4 * clusters.std(axis=1).max()


def test_exports_hold_every_number_and_keep_ids_as_text(tmp_path):
    ids = ["=1+1", 'a,"b"', "é"]
    source = Embeddings(
        ids, planar(0).vectors[:3], backbone="one", method="full", centre=np.ones(12)
    )
    for name in ("e.npz", "e.csv"):
        rulevec.export_embeddings(source, tmp_path / name)
    back = rulevec.read_embeddings(tmp_path / "e.npz")
    assert (back.ids, back.backbone, back.method) == (source.ids, "one", "full")
    assert np.array_equal(back.similarities(back), source.similarities(source))
    _, *rows = csv.reader((tmp_path / "e.csv").read_text(encoding="utf-8").splitlines())
    assert [row[0] for row in rows] == ["'=1+1", *ids[1:]]
    assert np.array_equal(np.array([row[1:] for row in rows], np.float32), source.vectors)


def test_the_commands_work_on_exported_embeddings(tmp_path, monkeypatch, capsys):
    def run(line):
        assert main(line.split()) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    rulevec.export_embeddings(planar(0), "a.npz")
    rulevec.export_embeddings(planar(1, "b"), "b.npz")
    (tmp_path / "l.csv").write_text(
        "id,x,y\n" + "".join(f"{i},{x},{y}\n" for i, (x, y) in NUMBERS.items())
    )
    probe = "probe a.npz --labels l.csv --regression --fit-on b.npz"
    assert json.loads(run(f"{probe} --json"))["value"] < 0.2
    assert run(probe).startswith("RMSE 0.")
    assert json.loads(run("retrieval a.npz --among a.npz --k 3 --json"))["top"] == {"3": 100}
    assert "100.0%" in run("retrieval a.npz --among a.npz")
    assert len(json.loads(run("project a.npz b.npz --labels l.csv --out p.png --json"))) == 98
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "Wrote 400 embeddings" in run("export default --out default.npz")
    assert main(["retrieval", "l.csv.npz"]) == main(["export", "a.npz", "--out", "a.txt"]) == 2
