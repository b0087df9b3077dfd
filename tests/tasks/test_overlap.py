import sys
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from helpers import BRIEF, mirror_task
from hypothesis import given
from strategies import any_variant

import rulevec
from rulevec import Overlap, Pair, Task, load_tasks, overlap
from rulevec.tasks.overlap import digests
from rulevec.tasks.variants import Variant

TASK = mirror_task("a", side=4)


def changed(variant, order=1, id="b"):
    train, test = (
        [Pair(variant.apply(p.input), variant.apply(p.output)) for p in pairs]
        for pairs in (TASK.train, TASK.test)
    )
    return Task(id, train[::order], test)


@pytest.mark.parametrize(
    ("other", "kind", "pairs"),
    [
        (changed(Variant()), "identical", 4),
        (changed(Variant()).without_answers(), "identical", 3),
        (changed(Variant(), -1), "reordered", 4),
        (Task("b", TASK.train[1:] + TASK.test, TASK.train[:1]), "reordered", 4),
        (changed(Variant(transpose=True, flip_rows=True), -1), "turned", 4),
        (changed(Variant(colours=(*range(1, 10), 0))), "recoloured", 4),
        (Task("b", TASK.test + mirror_task(seed=1, side=4).train), "partial", 1),
    ],
)
def test_each_kind_is_named(other, kind, pairs):
    unrelated = mirror_task("c", seed=2, side=4)
    assert overlap(TASK, [unrelated, other]) == [Overlap(a="a", b="b", kind=kind, pairs=pairs)]


@given(any_variant)
def test_every_variant_of_a_task_is_found_whole(variant):
    (found,) = overlap(TASK, changed(variant, -1))
    assert (found.kind != "partial", found.pairs) == (True, 4)


def test_a_plain_pair_is_no_match_but_a_whole_plain_task_is():
    dot, other = Pair([[1, 0]], [[0, 1]]), Pair([[1, 0, 0]], [[0, 0, 1]])
    assert overlap(Task("a", [dot, other]), Task("b", [dot])) == []
    assert overlap(Task("a", [dot, other]), Task("b", [other, dot]))[0].kind == "reordered"


@pytest.mark.parametrize(("side", "colours"), [(3, 10), (3, 2), (4, 2)])
def test_random_mirror_tasks_are_no_copies_of_each_other(side, colours):
    def task(seed):
        cells = np.random.default_rng(seed).integers(0, colours, (4, side, side))
        *train, test = (Pair(grid, grid[:, ::-1]) for grid in cells)
        return Task(str(seed), train, [test])

    tasks = list(map(task, range(64)))
    assert [found for found in overlap(tasks, tasks) if found.kind != "leak"] == []
    assert not any(a & b for a, b in combinations(map(digests, tasks), 2))


def test_similar_pairs_finds_no_copy_among_random_mirror_tasks(tiny):
    tasks = [mirror_task(str(seed), seed) for seed in range(64)]
    pairs = rulevec.similar_pairs(tiny, [*tasks, Task("again", tasks[5].train)], embed_steps=1)
    assert [{pair.a, pair.b} for pair in pairs if pair.relation == "copy"] == [{"5", "again"}]


def test_a_set_against_itself_lists_each_repeat_once():
    tasks = [TASK, mirror_task("c", seed=2), changed(Variant())]
    assert [(found.a, found.b) for found in overlap(tasks, tasks)] == [("a", "b")]


def test_the_known_leaks_of_arc_are_found():
    evaluation = load_tasks("arc1/eval")
    whole = [o for o in overlap(load_tasks("arc1/train"), evaluation) if o.kind != "partial"]
    assert [(found.a, found.b) for found in whole] == [("40853293", "070dd51e")]
    repeated = [o for o in overlap(evaluation, load_tasks("arc2/train")) if o.a == o.b]
    assert Counter(found.kind for found in repeated) == {"reordered": 375, "partial": 1}


def test_the_bundled_model_knows_which_evaluation_tasks_it_saw(bundled):
    seen = [task.id for task in load_tasks("arc1/eval") if task in bundled.exposure]
    assert seen == ["070dd51e", "50a16a69"]


def test_a_model_and_its_runs_record_what_it_and_its_start_were_trained_on(tiny, tmp_path):
    first = rulevec.pretrain("small", [TASK], out=tmp_path / "first", start=tiny, steps=1)
    rulevec.pretrain("small", [mirror_task("z", 7)], out=tmp_path / "next", start=first, steps=1)
    tasks = [changed(Variant(transpose=True), id="turned"), mirror_task("z"), mirror_task("new", 3)]
    rulevec.solve(rulevec.load_model(tmp_path / "next"), tasks, out=tmp_path / "run", **BRIEF)
    for scored in (tmp_path / "run", tmp_path / "run/submission.json"):
        assert rulevec.score(scored, tasks).seen == ("turned", "z")


def test_large_grids_that_differ_in_two_cells_do_not_match():
    grid = np.random.default_rng(0).integers(0, 10, (30, 30))
    swapped = grid.copy()
    swapped[0, :2] = grid[0, 1::-1]
    assert overlap(Task("a", [Pair(grid, grid)]), Task("b", [Pair(grid, swapped)])) == []


def test_the_work_on_copies_of_one_task_grows_with_the_tasks_and_not_with_their_pairs(monkeypatch):
    module, calls = sys.modules["rulevec.tasks.overlap"], []
    real = module._symmetries
    monkeypatch.setattr(module, "_symmetries", lambda pair: calls.append(pair) or real(pair))
    train = mirror_task(side=6).train
    copies = [rulevec.Task(str(n), train[n % 3 :] + train[: n % 3]) for n in range(40)]
    assert len(rulevec.overlap(copies, copies)) == 40 * 39 // 2
    assert len(calls) <= 3 * 40 * len(train)
