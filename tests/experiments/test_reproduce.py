"""Every experiment at toy scale. The figures are rough, so the tests assert orderings."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from helpers import BRIEF, mirror_task

import rulevec
from rulevec import RulevecError
from rulevec.cli.main import main
from rulevec.experiments import composition, concepts, interpolation, lucd, moves, scales, table
from rulevec.experiments.neighbours import auroc
from rulevec.experiments.table import Measure
from rulevec.pretraining.recipes import resolve_recipe
from rulevec.ttt.settings import resolve


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("reproduced")


@pytest.fixture
def reproduce(out, cache):
    """An experiment's values by (metric, method). LUCD stands in for downloads."""
    rules = rulevec.rule_family("lucd")
    concepts = rulevec.generate(
        {name: rules[name] for name in ("NN", "LU", "DD")}, tasks=5, pairs=3
    )
    rulevec.save_pack(concepts, cache / "conceptarc.pack")
    rulevec.save_pack(concepts[:1], cache / "mini-arc.pack")

    def run(name, *pictures, **options):
        rows = rulevec.reproduce(name, out, scale="toy", device="cpu", **options)
        for picture in pictures:
            assert (out / f"{name}-{picture}.png").stat().st_size > 5000
        return {(row["metric"], row["method"]): row["value"] for row in rows}

    return run


def test_full_ttt_leaves_its_embedding_short_and_near_its_start(reproduce):
    found = reproduce("motivation")
    assert found["length_over_training", "full"] < 0.5 * found["length_over_training", "embed"]
    assert found["cosine_to_start", "full"] > 0.99
    assert (
        found["cosine_to_nearest_training", "full"] < found["cosine_to_nearest_training", "embed"]
    )
    assert ("pass@2 over full", "frozen at random") in found


def test_a_gain_is_paired_on_the_tasks_of_its_run(tiny):
    def run(right, wrong):
        def result(task):
            grid = task.test[0].output if task.id in right else task.test[0].input
            answer = rulevec.Candidate(grid=grid, votes=1, log_probability=0.0)
            return rulevec.Result(task=task, candidates=((answer,),))

        return replace(blank, results={id: result(mirror_task(id)) for id in right + wrong})

    blank = rulevec.solve(tiny, mirror_task(), **BRIEF)
    found = table.gain("gain", "embed", run("abc", "d"), run("aef", "bcd"))
    assert (found.value, found.tasks) == (50, 4)


def test_the_auroc_is_the_chance_that_a_solved_task_has_the_higher_signal():
    right = np.array([False, True, False, True])
    assert next(auroc("", "", np.array([1, 2, 3, 4]), right)).value == 0.75


def test_lucd_rules_can_be_read_from_embed_but_not_from_full(reproduce):
    found = reproduce("lucd")
    assert found["probe_refit", "embed"] >= found["probe_refit", "full"] + 20


def test_moves_can_be_regressed_from_embed_better_than_from_full(reproduce):
    found = reproduce("moves", "geometry", "pca")
    assert found["rmse_refit", "embed"] < 0.85 * found["rmse_refit", "full"]


def test_moves_among_the_training_moves_are_solved_more_than_those_beyond(reproduce):
    found = reproduce("interpolation", "splits")
    assert found["three", "embed"] > found["ring_outside", "embed"] + 20
    assert found["added_vectors", "embed"] < 50


def test_embed_finds_a_composed_rules_colour_without_solving_it(reproduce):
    found = reproduce("composition", "top-k")
    assert found["solved", "embed"] < 10
    assert found["nearest_switch", "embed"] > 3 * 100 / 8  # thrice chance


def test_training_tasks_find_themselves_by_embed_but_not_by_full(reproduce):
    found = reproduce("retrieval", "map")
    assert found["top5", "embed"] >= 50 > found["top5", "full"]


def test_neighbours_are_ranked_by_their_similarity(reproduce, out):
    found = reproduce("neighbours", "pairs", "success")
    known, unseen = (
        rulevec.load_run(out / f"work/toy-seed0/arc/arc1-{s}-embed") for s in ("train", "eval")
    )
    nearest = known.embeddings.similarities(unseen.embeddings).max(axis=1)
    closest = unseen.results[unseen.embeddings.ids[nearest.argmax()]].task
    assert (
        found["solved_closest_tenth", "embed"]
        == rulevec.score(unseen, closest).pass_at_2.task.value
    )


def test_concepts_are_probed_and_each_arc_task_gets_its_nearest(reproduce, out):
    found = reproduce("concepts")
    assert found["probe", "embed"] >= found["probe", "full"] + 20
    assert found["probe_finetuned", "embed"] > 100 / 3
    assert len((out / "concepts-nearest.csv").read_text().splitlines()) == 1 + 8


def test_transfer_scores_each_method_on_each_set_as_score_does(reproduce, out):
    found = reproduce("transfer")
    assert len(found) == 2 * (6 * 3 + 3 + 3) + 6 + 2
    for (metric, method), value in found.items():
        assert value <= found[metric.replace("pass@1", "pass@2"), method]
    run = rulevec.load_run(out / "work/toy-seed0/arc/arc1-eval-two-step")
    scores = rulevec.score(run, [result.task for result in run.results.values()])
    assert found["arc1/eval sample pass@2", "two-step"] == scores.pass_at_2.task.value
    searched = rulevec.load_run(out / "work/toy-seed0/arc/arc1-eval-embed-depth2")
    assert [result.vectors.shape[1] for result in searched.results.values()] == [2]


def test_the_command_prints_the_rows_that_it_stores_and_resumes_to_the_same(out, capsys):
    printed, command = [], ["reproduce", "lucd", "--scale", "toy", "--device", "cpu", "--json"]
    for _ in range(2):
        assert main([*command, "--out", str(out)]) == 0
        printed.append(json.loads(capsys.readouterr().out))
    stored = json.loads((out / "results.json").read_text())["rows"]
    assert printed[0] == printed[1] == [row for row in stored if row["experiment"] == "lucd"]
    assert {"metric", "method", "value", "paper"} <= set(printed[0][0])
    assert "| lucd | probe_refit | full |" in (out / "results.md").read_text()


def test_the_rows_of_an_experiment_that_no_longer_exists_are_kept(tmp_path):
    measures = [(0, Measure("metric", "embed", 1.0, 9))]
    for name in ("labels", "moves"):
        table.store(tmp_path, table.gather(name, "cpu", measures))
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert [row["experiment"] for row in rows] == ["moves", "labels"]


def test_relatedness_has_its_three_tests_beside_the_statistics(reproduce, tmp_path):
    public = rulevec.load_tasks("arc1/train:67a3c6ac")[0]
    grids = np.random.default_rng(0).choice([1, 2, 6, 7], (4, 5, 5))
    new = rulevec.Task(public.id, [rulevec.Pair(x, np.fliplr(x)) for x in grids])
    rulevec.save_pack(new, tmp_path / "new.pack")
    found = reproduce("relatedness", generated=tmp_path / "new.pack")
    assert found["original_in_top_5", "embedding"] == found["same_neighbour", "statistics"] == 100
    assert found["nearest_shares_rule", "embedding"] > found["nearest_shares_rule", "statistics"]
    assert found["related_own_rule", "embedding"] > found["related_any_other_rule", "embedding"]
    with pytest.raises(RulevecError, match="only the relatedness"):
        reproduce("lucd", generated=tmp_path / "new.pack")


def test_seeds_give_their_median_and_range():
    measures = [Measure(metric="rmse", method="embed", value=v, tasks=9) for v in (0.5, 2.0, 0.4)]
    (row,) = table.gather("moves", "cpu", enumerate(measures))
    assert (row["value"], row["spread"], row["seeds"]) == (0.5, [0.4, 2.0], [0, 1, 2])


def test_the_four_splits_are_the_papers():
    splits = interpolation.splits(5, seed=0)
    assert [len(split) for split in splits.values()] == [24, 21, 30, 33]
    for axis in (0, 1):
        assert set(Counter(move[axis] for move in splits["three"]).values()) == {3}


def test_embeddings_that_add_a_sideways_and_an_upright_part_show_their_atoms():
    tasks = rulevec.load_tasks("moves/train")
    parts = np.random.default_rng(0).normal(size=(2, 11, 200))
    vectors = np.array([parts[0, x] + parts[1, y] for x, y in tasks.labels.values()])
    for rows, expected in ((vectors, 100), (np.random.default_rng(0).permutation(vectors), 4)):
        hits = moves.atoms(rulevec.Embeddings(tasks.ids, rows, centre=rows.mean(0)), tasks)
        assert sum(hits) == pytest.approx(expected, abs=8)


@pytest.mark.parametrize("name", ["cpu", "paper"])
@pytest.mark.parametrize("experiment", [lucd, moves, interpolation, composition, concepts])
def test_the_larger_scales_name_only_valid_settings(experiment, name):
    scale, size = scales.SCALES[name], experiment.SIZES[name]
    assert resolve_recipe(scale.recipe, "cpu", **size.training).steps >= 500
    assert resolve(scale.preset, {}, **size.fit).views > 0
