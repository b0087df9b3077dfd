"""Finding a task's rule in words. The words' vectors are made up, so no model is needed."""

from itertools import islice

import numpy as np
import pytest

from rulevec import Family, Pair, Task
from rulevec.family import search
from rulevec.family.proposals import Proposer
from rulevec.family.search import Checker, Description, describe

FAMILY = Family()
RNG = np.random.default_rng(0)
VECTORS = {word.text: RNG.normal(size=128).astype(np.float32) for word in FAMILY.words}
GUIDED, BLIND = Proposer(FAMILY, VECTORS), Proposer(FAMILY, {})


def offset(sentence):
    return sum(VECTORS[word.text] for word in FAMILY.parse(sentence).words)


def task_of(sentence, inputs, test):
    rule = FAMILY.parse(sentence)
    return Task("task", [Pair(grid, rule(grid)) for grid in inputs], [Pair(test)])


@pytest.mark.parametrize(
    "sentence",
    [
        "Trim the border",
        "Cast red rays down from the single cells",
        "Move the largest object 2 down, then mirror left to right",
        "Delete the red cells, then turn blue into green and turn green into grey",
    ],
)
def test_the_sum_of_a_rules_words_proposes_that_rule_first(sentence):
    assert str(next(GUIDED.rules(offset(sentence), 500))) == sentence


def test_proposals_are_distinct_sentences_of_at_most_two_parts():
    rules = list(GUIDED.rules(offset("Turn red into blue") + offset("Trim the border"), 2000))
    assert len(set(rules)) == 2000
    assert all(FAMILY.parse(str(rule)) == rule and len(rule.parts) <= 2 for rule in rules)


def test_without_vectors_the_rules_that_are_drawn_most_often_come_first():
    rng, commonest = np.random.default_rng(0), list(BLIND.rules(np.ones(3), 600))
    drawn = [FAMILY.draw_rule(rng) for _ in range(3000)]
    first, last = set(commonest[:100]), set(commonest[500:])
    assert sum(rule in first for rule in drawn) > 4 * sum(rule in last for rule in drawn) > 0


def test_the_embedding_finds_a_rule_that_the_commonest_first_do_not():
    sentence = "Outline the red cells at the corners in maroon, then let every cell fall left"
    task = FAMILY.tasks(sentence)[0]
    assert describe(task, GUIDED, offset(sentence), 500).words == sentence
    assert describe(task, BLIND, offset(sentence), 500) == Description()


def test_one_wrong_cell_in_one_demonstration_leaves_a_task_without_words():
    sentence = "Mirror left to right"
    *clean, last = FAMILY.tasks(sentence, pairs=20)[0].train
    cells = np.array(last.output)
    cells[0, 0] = (cells[0, 0] + 1) % 10
    assert describe(Task("clean", clean), GUIDED, offset(sentence), 500) == Description(sentence)
    flawed = Task("flawed", [*clean, Pair(last.input, cells)])
    assert describe(flawed, GUIDED, offset(sentence), 500) == Description()


def life(cells):
    padded, (height, width) = np.pad(cells, 1), cells.shape
    around = sum(padded[y : y + height, x : x + width] for y in range(3) for x in range(3)) - cells
    return ((around == 3) | ((around == 2) & (cells == 1))).astype(int)


@pytest.mark.parametrize(
    "rule",
    [life, lambda cells: cells.cumsum(axis=1) % 10, lambda cells: RNG.integers(0, 2, cells.shape)],
    ids=["life", "running sums", "noise"],
)
def test_no_guess_is_offered_for_a_rule_outside_the_family(rule):
    inputs = np.random.default_rng(0).integers(0, 2, (3, 6, 6))
    task = Task("task", [Pair(cells, rule(cells)) for cells in inputs])
    assert describe(task, BLIND, np.ones(3)) == Description()


@pytest.mark.parametrize(
    ("proposed", "shortest"),
    [
        ("Paint the red cells blue", "Turn red into blue"),
        (
            "Turn red into blue and turn grey into green and turn azure into red",
            "Turn red into blue",
        ),
        ("Delete the grey cells", "Leave the grid as it is"),
        ("Keep only every object, then mirror left to right", "Mirror left to right"),
    ],
)
def test_the_shortest_sentence_is_given_and_an_idle_word_is_no_disagreement(proposed, shortest):
    inputs = np.random.default_rng(0).integers(0, 5, (4, 6, 6))
    task = task_of(proposed, inputs, [[5, 8, 2], [0, 1, 0]])
    assert describe(task, GUIDED, offset(proposed), 500) == Description(shortest)


def test_a_shorter_sentence_is_found_even_if_it_shares_no_word_with_the_proposed_one():
    sentence = "Keep only all but the smallest object"
    found = describe(FAMILY.tasks(sentence, pairs=8)[0], GUIDED, offset(sentence), 500)
    assert found.words == "Delete the smallest object"


def test_sentences_that_fit_alike_are_told_apart_only_if_a_test_input_does():
    sentence, inputs = "Mirror top to bottom", [[[1, 2, 1], [3, 0, 3]], [[4, 4], [0, 0], [5, 5]]]
    lopsided = describe(task_of(sentence, inputs, [[1, 2], [0, 3]]), GUIDED, offset(sentence), 500)
    assert lopsided == Description(sentence, "Turn the grid by a half")
    assert "Turn the grid by a half" in [*lopsided.display()][1].text
    even = describe(task_of(sentence, inputs, inputs[0]), GUIDED, offset(sentence), 500)
    assert even == Description(sentence)


def test_the_test_answer_changes_nothing():
    task, direction = FAMILY.tasks("Zoom 2 times")[0], offset("Zoom 2 times")
    wrong = Task(task.id, task.train, [Pair(task.test[0].input, [[0]])])
    assert describe(wrong, GUIDED, direction, 500) == describe(task, GUIDED, direction, 500)


def test_the_work_on_a_large_task_ends_long_before_the_tries():
    checker = Checker(Task("noise", [Pair(*RNG.integers(0, 10, (2, 30, 30)))]))
    assert not [*islice(checker.fitting(BLIND.rules(np.ones(3), search.MAX_TRIES)), 1)]
    assert checker.tries < search.MAX_TRIES / 10
    assert search.MAX_WORK <= checker.work < 1.1 * search.MAX_WORK


def test_a_demonstration_beyond_30_cells_a_side_is_not_skipped():
    task = FAMILY.tasks("Zoom 2 times")[0]
    wide = Task("wide", [*task.train, Pair([[1] * 40], [[2]])])
    assert describe(wide, GUIDED, offset("Zoom 2 times"), 500) == Description()
