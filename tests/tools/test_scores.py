import pytest

from rulevec import Pair, RulevecError, RulevecWarning, Task, score
from rulevec.tools.judging.estimates import wilson

RIGHT, WRONG = [[1]], [[2]]


def task(id, tests, answer=RIGHT):
    return Task(id, [Pair([[0]], RIGHT)], [Pair([[0]], answer)] * tests)


def tried(first, second):
    return {"attempt_1": first, "attempt_2": second}


def test_the_three_scores_differ_and_missing_tasks_stay_in_the_denominator():
    tasks = [task("a", 1), task("b", 4), task("c", 1), task("absent", 2), task("open", 1, None)]
    submission = {
        "a": [tried(RIGHT, WRONG)],
        "b": [tried(RIGHT, RIGHT), tried(WRONG, RIGHT), tried([], None)],
        "c": [tried(WRONG, RIGHT)],
        "unasked": [tried(RIGHT, RIGHT)],
    }
    with pytest.warns(RulevecWarning) as caught:
        scores = score(submission, tasks).to_json()
    assert len(caught) == 3  # the empty grid, the absent answer and the unknown id
    assert scores["pass@1"] == {"task": 25, "fractional": 31.25, "pair": 25}
    assert scores["pass@2"] == {"task": 50, "fractional": 62.5, "pair": 50}
    assert (scores["tasks"], scores["missing"], scores["not_scored"]) == (4, ["absent"], ["open"])


@pytest.mark.parametrize(
    ("right", "trials", "low", "high"),
    [(81, 263, 25.53, 36.62), (0, 20, 0, 16.11), (29, 29, 88.30, 100)],
)
def test_intervals_are_wilsons(right, trials, low, high):
    estimate = wilson(right / trials, trials)
    assert (estimate.low, estimate.high) == pytest.approx((low, high), abs=0.01)


def test_repeating_test_inputs_does_not_narrow_an_interval():
    def interval(tests):
        submission = {"a": [tried(RIGHT, RIGHT)] * tests}
        return score(submission, [task("a", tests), task("b", tests)]).pass_at_1.pair

    assert interval(1) == interval(5)


@pytest.mark.parametrize(
    ("submission", "answer", "message"),
    [
        ({}, None, "not scored"),
        ({"a": [tried(RIGHT, RIGHT)] * 2}, RIGHT, r"more answers .* a \(2 for 1\)"),
        ({"a": [RIGHT]}, RIGHT, "not a submission"),
        ({"a": tried(RIGHT, RIGHT)}, RIGHT, "not a submission"),
    ],
)
def test_what_cannot_be_scored_is_refused(submission, answer, message):
    with pytest.raises(RulevecError, match=message):
        score(submission, task("a", 1, answer))


def test_a_second_attempt_counts_without_a_first():
    scores = score({"a": [tried(None, RIGHT)]}, task("a", 1))
    assert (scores.pass_at_1.task.value, scores.pass_at_2.task.value) == (0, 100)
