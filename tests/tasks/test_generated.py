import numpy as np
import pytest

from rulevec import RulevecError, generate, load_tasks, rule_family


def offsets(pair):
    (origin,) = np.argwhere(np.asarray(pair.input))
    return frozenset(map(tuple, (np.argwhere(np.asarray(pair.output)) - origin).tolist()))


@pytest.mark.parametrize(
    ("name", "rules", "each"),
    [
        ("lucd/train", 15, 1),
        ("lucd/test", 15, 10),
        ("moves/train", 121, 1),
        ("move-colour/train", 57, 1),
    ],
)
def test_the_named_sets_have_the_papers_sizes(name, rules, each):
    tasks = load_tasks(name)
    assert (len(set(tasks.labels.values())), len(tasks)) == (rules, rules * each)
    assert {(len(task.train), len(task.test)) for task in tasks} == {(10, 10)}


def test_lucds_rules_are_distinct_and_never_cut_off_at_an_edge():
    tasks = load_tasks("lucd/train")
    shapes = {tasks.labels[t.id]: {offsets(pair) for pair in t.train + t.test} for t in tasks}
    assert len(set().union(*shapes.values())) == 15
    assert shapes["LU"] == {frozenset({(-1, -1)})}
    assert [len(*shapes[name]) for name in ("NN", "NC", "CC", "CD", "DD")] == [1, 5, 13, 21, 25]


def test_a_move_and_a_switch_do_what_their_label_says():
    train, test = (generate(rule_family("move-colour", s), pairs=2) for s in ("train", "test"))
    assert len(test) == 48 * 8
    assert not set(train.labels.values()) & set(test.labels.values())
    for tasks in (train, test):
        for id, (right, up, colour) in tasks.labels.items():
            assert {offsets(pair) for pair in tasks[id].train} == {frozenset({(-up, right)})}
            assert max(tasks[id].train[0].output.cells) == colour
    assert load_tasks("moves/train").labels["L4-D3.train0"] == (-4, -3)


def test_a_task_depends_on_its_seed_and_split_and_not_on_the_other_rules():
    rules = rule_family("lucd")
    (alone,) = generate({"LU": rules["LU"]})
    assert alone in generate(rules)
    assert generate({"LU": rules["LU"]}, seed=1)[0].train != alone.train
    assert generate({"LU": rules["LU"]}, split="test")[0].train != alone.train


def test_a_rule_that_draws_no_grid_is_named():
    with pytest.raises(RulevecError, match="rule 'bad': output: row 0"):
        generate({"bad": lambda rng: ([[1]], [[12]])})
