"""What `rerank` makes of one task depends on that task alone."""

import json

import numpy as np
import pytest
from helpers import BRIEF, mirror_task

import rulevec
from rulevec.ttt.methods import METHODS

TASKS = [mirror_task(f"task-{seed}", seed) for seed in range(9)]


def solver(right):
    """Its wrong attempts are its own, and so are all its second ones."""

    def entry(task):
        first = task.test[0].output.tolist() if task.id in right else [[len(right)]]
        return [{"attempt_1": first, "attempt_2": [[len(right), 0]]}]

    return {task.id: entry(task) for task in TASKS}


def test_a_task_gets_the_same_attempts_alone_and_beside_eight_others(tiny):
    ids = [task.id for task in TASKS]
    solvers = [solver(ids[:1]), solver(ids[1:]), solver(ids[2:])]
    together = rulevec.rerank(tiny, solvers, TASKS, **BRIEF)
    for task in TASKS[:2]:
        own = [{task.id: each[task.id]} for each in solvers]
        assert rulevec.rerank(tiny, own, task, **BRIEF) == {task.id: together[task.id]}


def test_weights_decide_between_solvers_where_the_fit_knows_nothing(tiny):
    solvers = [solver([]), solver([task.id for task in TASKS])]
    for weights, score in (([0.1, 1], 100), (np.array([1, 0.1]), 0)):
        found = rulevec.rerank(tiny, solvers, TASKS, weights=weights, **BRIEF)
        assert rulevec.score(found, TASKS).pass_at_1.task.value == score


@pytest.mark.parametrize(("weights", "message"), [([0.5], "one entry"), ([60, None], "0 to 1")])
def test_wrong_weights_are_refused(tiny, weights, message):
    with pytest.raises(rulevec.RulevecError, match=message):
        rulevec.rerank(tiny, [solver([]), solver([])], TASKS, weights=weights)


def test_a_reranking_resumes_in_the_precision_that_it_began_with(tiny, tmp_path):
    def stop(done, total):
        if done >= 1:
            raise KeyboardInterrupt

    def rerank(**options):
        class Watch:
            def run(self, fits, loop):
                for fit in rulevec.EmbeddingStage().run(fits, loop):
                    seen.add(fit.model.precision)
                    yield fit

        with pytest.MonkeyPatch.context() as patched:
            patched.setitem(METHODS, "embed", (Watch(),))
            rulevec.rerank(tiny, [solver([])], TASKS, out=out, method="embed", **BRIEF | options)

    out, seen = tmp_path / "best.json", set()
    with pytest.raises(KeyboardInterrupt):
        rerank(precision="bfloat16", progress=stop)
    assert (
        json.loads((tmp_path / "best.json.work/reranking.json").read_text())["precision"]
        == "bfloat16"
    )
    seen.clear()
    rerank()
    assert seen == {"bfloat16"}
