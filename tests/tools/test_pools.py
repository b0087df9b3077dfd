"""Made-up solvers before a made-up fit. Grid 0 is always the right one."""

from dataclasses import replace

import numpy as np
import pytest

from rulevec import Grid
from rulevec.tools.judging.pools import Pool, best_two

GRIDS = [Grid([[n % 10, n // 10]]) for n in range(14)]
RIGHT, SLIPS, GUESSES = GRIDS[0], GRIDS[1:10], GRIDS[10:]


def pools(strengths, count=200):
    """The fit knows a fifth of the answers, and tends to rank the truth above a slip.

    It likes its own guesses best. A solver of strength None makes those.
    """
    rng, made = np.random.default_rng(0), []
    for _ in range(count):
        own = dict.fromkeys(GUESSES, 0.01) | ({RIGHT: 0.8} if rng.random() < 0.2 else {})
        likelihoods = {g: rng.normal() + 1.2 * (g == RIGHT) + 9 * (g in own) for g in GRIDS}
        attempts = []
        for strength in strengths:
            wrong = GUESSES if strength is None else SLIPS
            tried = [wrong[n] for n in rng.permutation(len(wrong))[:2]]
            is_right = RIGHT in own if strength is None else rng.random() < strength
            attempts.append(dict.fromkeys([RIGHT, tried[0]] if is_right else tried))
        made.append(Pool(attempts=attempts, likelihoods=likelihoods, own=own))
    return made


def right(chosen, k):
    return sum(RIGHT in list(grids)[:k] for grids in chosen)


@pytest.mark.parametrize(
    "strengths",
    [[1], [None, 1], [0.3, 1], [0.9, 1], [None, None, 1], [None, 0.3, 0.7]],
)
def test_two_attempts_are_right_as_often_as_the_best_solvers_first(strengths):
    given = pools(strengths)
    assert right(map(best_two, given), 2) >= right([pool.attempts[-1] for pool in given], 1)


def test_a_weight_lets_one_solver_outvote_two():
    given = [replace(pool, weights=[0.3, 0.3, 1]) for pool in pools([0.3, 0.3, 1])]
    assert right(map(best_two, given), 2) == len(given)
    assert right(map(best_two, given), 1) > right(map(best_two, pools([0.3, 0.3, 1])), 1)


def test_a_strong_solver_keeps_its_answers_although_the_fit_guesses_them_without_confidence():
    given = [
        Pool(
            attempts=[{GUESSES[0]: 0.1, GUESSES[1]: 0.1}, {RIGHT: None}],
            likelihoods={RIGHT: -9, GUESSES[0]: -1, GUESSES[1]: -2},
            own={RIGHT: 0.01, GUESSES[0]: 0.1, GUESSES[1]: 0.1},
        )
    ] * 100
    assert right(map(best_two, given), 2) == 100


@pytest.mark.parametrize("solvers", [2, 3])
def test_equal_solvers_gain_over_their_plain_vote(solvers):
    def vote(pool):
        firsts = [next(iter(given)) for given in pool.attempts]
        return sorted(pool.grids, key=lambda grid: -firsts.count(grid))

    given = pools([0.3] * solvers)
    assert right(map(best_two, given), 1) > right(map(vote, given), 1) + 10
    assert right(map(best_two, given), 2) >= right(map(vote, given), 2) + 10 * (solvers - 2)
