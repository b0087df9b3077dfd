from collections import Counter

import numpy as np
import pytest
from helpers import mirror_task

import rulevec
from rulevec import Grid, TaskSet
from rulevec.pretraining import data
from rulevec.pretraining.derived import Change, draw_derivations, is_reversible
from rulevec.pretraining.recipes import resolve_recipe
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import Variant

MIRRORED = Demonstrations.of(mirror_task()).pairs
TINY = {"canvas": 12, "patch": 1, "width": 16, "depth": 1, "mlp": 16, "batch": 8, "variants": 2}


def test_a_change_turns_then_enlarges_then_tiles_then_frames():
    change = Change(Variant(flip_columns=True), zoom=2, tiles=(1, 2), frame=7)
    row = [7, 2, 2, 1, 1, 2, 2, 1, 1, 7]
    assert change.apply(Grid([[1, 2]])).tolist() == [[7] * 10, row, row, [7] * 10]


def test_every_kind_is_drawn_once_before_any_twice_and_only_where_it_fits():
    def kind(rule):
        names = ("variant", "zoom", "tiles", "frame")
        differing = [
            (side, name, name == "variant" and value.colours == tuple(range(10)))
            for side, change in enumerate((rule.input, rule.output))
            for name, value, plain in zip(names, change, Change(), strict=True)
            if value != plain
        ]
        return (*differing, rule.swaps)

    assert len(set(map(kind, draw_derivations("a", MIRRORED, 7, 30, 0)))) == 7
    cramped = draw_derivations("a", MIRRORED, 40, 3, 0)
    assert len(set(cramped)) == 40
    assert {grid.shape for rule in cramped for grid in rule.apply(*MIRRORED[0], 30)} == {(3, 3)}


def test_a_rule_is_swapped_only_if_its_outputs_determine_its_inputs():
    a, b, plain = Grid([[1, 2]]), Grid([[2, 1]]), Grid([[1, 1]])
    assert is_reversible(MIRRORED)
    assert not is_reversible([(a, b), (b, b)])
    assert not is_reversible([(a, plain)])
    assert not is_reversible([(Grid([[1, 2, 2]]), a)])


def test_half_the_pairs_go_to_derived_rules_each_with_a_row_of_its_own():
    recipe = resolve_recipe("small", "cpu", **TINY | {"batch": 600, "derived": 7})
    corpus = data.gather([TaskSet([mirror_task("a"), mirror_task("b", 1)])], [1], recipe)
    samples = data.batch(corpus, recipe, 0)
    rows = Counter(sample.row for sample in samples)
    assert sorted(rows) == list(range(2 * 9))
    assert sum(n for row, n in rows.items() if row % 9 >= 2) == pytest.approx(300, abs=50)
    for x, y, _, row, variant in samples:
        task, number = divmod(row, 9)
        own = [(a, b) for a, b, owner in corpus.examples if owner == task]
        if number < 2:
            assert (variant, (x, y) in own) == (corpus.variants[task][number], True)
        else:
            assert (x, y) in [corpus.derivations[task][number - 2].apply(*p, 10) for p in own]


def test_training_with_derived_rules_resumes_and_keeps_only_the_tasks_own_rows(tmp_path):
    tasks, options = [mirror_task("a"), mirror_task("b", 1)], TINY | {"steps": 4, "derived": 3}
    whole = rulevec.pretrain("small", tasks, out=tmp_path / "whole", device="cpu", **options)
    for minutes in (1e-9, None):
        legs = rulevec.pretrain(
            "small", tasks, out=tmp_path / "legs", device="cpu", minutes=minutes, **options
        )
    assert legs.embeddings.backbone == whole.embeddings.backbone
    assert np.array_equal(whole.variant_rows.vectors[:, 0], whole.embeddings.vectors)
    assert whole.variant_rows.vectors.shape == (2, 2, 16)


def test_the_clean_set_is_arc2_training_less_all_that_an_evaluation_set_shares():
    clean, every = (rulevec.load_tasks(f"arc2/{name}") for name in ("clean", "train"))
    scored = [rulevec.load_tasks(f"arc{n}/eval") for n in (1, 2)]
    assert len(clean) == len(every) - 376 - 2
    assert not any(
        rulevec.overlap(clean, tasks) or set(clean.ids) & set(tasks.ids) for tasks in scored
    )
