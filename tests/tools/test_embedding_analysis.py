import csv
import json
import re
from importlib.util import find_spec
from itertools import product

import numpy as np
import pytest
import torch

import rulevec
from rulevec import Embeddings, RulevecError
from rulevec.cli.main import main
from rulevec.display import figures
from rulevec.tools.analysis.geometry import plane
from rulevec.tools.analysis.plots import scatter

POINTS = list(product(range(-3, 4), repeat=2))
NUMBERS = {f"{prefix}{n}": point for prefix in "ab" for n, point in enumerate(POINTS)}
CLASSES = {id: "left" if x < 0 else "right" for id, (x, _) in NUMBERS.items()}


def table(vectors, prefix="a", backbone="one"):
    ids = [f"{prefix}{n}" for n in range(len(vectors))]
    centre = np.mean(vectors, axis=0)
    return Embeddings(ids, vectors, backbone=backbone, method="embed", centre=centre)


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
        (NUMBERS, {}, "too few tasks for 5 folds"),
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


@pytest.mark.skipif(not find_spec("umap"), reason="importing it here would change the threads")
def test_umap_keeps_two_clusters_apart_and_leaves_torch_its_threads():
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
    run("project a.npz --names --out p.svg")
    assert "<!-- a3 -->" in (tmp_path / "p.svg").read_text(encoding="utf-8")
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "Wrote 576 embeddings" in run("export default --out default.npz")
    assert main(["retrieval", "l.csv.npz"]) == main(["export", "a.npz", "--out", "a.txt"]) == 2


@pytest.mark.parametrize("form", [np.array, torch.tensor, lambda rows: rows.tolist()])
def test_arrays_and_tensors_give_what_their_embeddings_give(form):
    known, queries = planar(0), planar(1)
    rows, labels = form(queries.vectors), [CLASSES[id] for id in queries]
    assert known.nearest(rows[3]) == known.nearest(queries["a3"])
    assert np.array_equal(known.similarities(rows), known.similarities(queries))
    assert rulevec.retrieval_ranks(rows, known) == rulevec.retrieval_ranks(queries, known)
    np.testing.assert_allclose(rulevec.project(known, rows), rulevec.project(known, queries))
    assert rulevec.probe(rows, labels).value == rulevec.probe(queries, CLASSES).value
    both = rulevec.probe(rows, form(np.array(2 * POINTS)), fit_on=known.vectors, regression=True)
    assert both.value < 0.2
    assert both.directions[0].argmax() == 0


def test_a_centre_is_taken_from_the_other_side_and_never_guessed(tmp_path):
    known = planar(0)
    few = Embeddings(known.ids[:5], known.vectors[:5])
    assert few.nearest(known["a9"]) == known.subset(few).nearest(known["a9"])
    rulevec.export_embeddings(few.vectors, tmp_path / "few.npz")
    for bare in (few, rulevec.read_embeddings(tmp_path / "few.npz")):
        with pytest.raises(RulevecError, match="no centre"):
            bare.nearest(known.vectors[9])
    with pytest.raises(RulevecError, match="no centre"):
        rulevec.retrieval_ranks(few.vectors, few.vectors)
    (here,), (moved,) = (rulevec.project(known.vectors + shift) for shift in (0, 5))
    np.testing.assert_allclose(here, moved, atol=1e-3)


def test_the_library_loads_as_embeddings_and_a_public_set_brings_its_grids(cli_json, tmp_path):
    library, path = rulevec.read_embeddings("arc2/eval"), tmp_path / "sizes.json"
    tasks = rulevec.load_tasks("arc2/eval")
    assert set(library) == set(tasks.ids) < set(rulevec.read_embeddings("all"))
    same = {t.id: str(t.train[0].input.shape == t.train[0].output.shape) for t in tasks}
    path.write_text(json.dumps(same))
    found = cli_json("probe", "arc2/eval", "--labels", path)
    assert found["statistics"] > 95 > found["chance"]


@pytest.mark.parametrize(("labels", "regression"), [(CLASSES, False), (NUMBERS, True)])
def test_the_permutation_test_passes_a_signal_and_seldom_noise(labels, regression):
    found = rulevec.probe(planar(0), labels, regression=regression)
    assert (found.p_value, found.statistics) == (0.005, None)
    assert found.interval[0] < found.value <= found.interval[1]
    assert not found.interval[0] < found.chance < found.interval[1]
    noise = (planar(seed, signal=0) for seed in range(20))
    chances = [rulevec.probe(each, labels, regression=regression).p_value for each in noise]
    assert sum(p <= 0.05 for p in chances) <= 3


def test_grid_statistics_read_a_recolouring_that_random_vectors_do_not():
    def recolour(colour):
        def rule(rng):
            grid = rng.integers(0, 10, (5, 5))
            return grid, np.where(grid == 0, colour, grid)

        return rule

    tasks = rulevec.generate({c: recolour(c) for c in range(1, 10)}, tasks=10, pairs=3)
    vectors = dict(zip(tasks.ids, np.random.default_rng(0).normal(size=(90, 8)), strict=True))
    found = rulevec.probe(vectors, tasks.labels, tasks=tasks)
    assert found.statistics > 90 > 30 > found.value


def test_holding_out_whole_labels_tells_a_lookup_from_a_linear_code():
    labels, rng = np.repeat(POINTS[::3], 6, axis=0), np.random.default_rng(0)
    lookup = np.repeat(np.eye(17), 6, axis=0) + rng.normal(0, 0.01, (102, 17))
    linear = np.pad(labels, ((0, 0), (0, 1)), constant_values=30) + rng.normal(0, 0.01, (102, 3))
    assert rulevec.probe(lookup, labels, regression=True).value < 0.2
    unseen = rulevec.probe(lookup, labels, regression=True, hold_out="labels")
    assert (unseen.value > 0.9 * unseen.chance > 1.5, unseen.p_value > 0.05) == (True, True)
    assert rulevec.probe(linear, labels, regression=True, hold_out="labels").value < 0.3


def test_one_label_that_is_held_out_has_the_chance_of_the_known_mean():
    corner = planar(1).subset(["a48"])
    found = rulevec.probe(
        corner, NUMBERS, fit_on=planar(0, "b"), regression=True, hold_out="labels"
    )
    assert found.chance == pytest.approx(3 * 49 / 48)


def test_held_out_classes_are_named_by_their_parts_or_refused():
    labels = list(product("abcd", "wxyz")) * 3
    vectors = [[part in label for part in "abcdwxyz"] for label in labels]
    found = rulevec.probe(vectors, labels, hold_out="labels", folds=8)
    assert (found.value, found.chance, found.predictions["1"]) == (100, 25, ("a", "x"))
    with pytest.raises(RulevecError, match="held out cannot be named"):
        rulevec.probe(planar(0), CLASSES, hold_out="labels")


def test_a_plot_orders_numbers_marks_tables_and_names_the_variance(tmp_path):
    tables = planar(0), planar(1, "b")
    planes, names = plane(tables, "pca", 0)
    drawn = {t.ids[0]: (t.ids, points) for t, points in zip(tables, planes, strict=True)}
    figure = scatter(drawn, {id: str(x) for id, (x, _) in NUMBERS.items()}, names)
    first, second, _ = figure.axes[0].collections
    warmth = first.get_facecolors()[::7, 0] - first.get_facecolors()[::7, 2]
    assert np.sign(warmth.round(1)).tolist() == [-1, -1, -1, 0, 1, 1, 1]
    assert len(first.get_paths()[0]) != len(second.get_paths()[0])
    assert re.fullmatch(r"component 1 \((49|50)% of the variance\)", figure.axes[0].get_xlabel())
    for name, start in {"p.pdf": b"%PDF", "p.svg": b"<?xml"}.items():
        for _ in range(2):
            figures.save(figure, tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
