"""rulevec inside someone else's program."""

import inspect
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from helpers import BRIEF, FIXTURES, fit, mirror_task, state

import rulevec
from rulevec import RulevecError

TASKS = [mirror_task(id, seed) for seed, id in enumerate("abcd")]
GRID = TASKS[0].test[0].input
RECIPE = {"canvas": 8, "width": 8, "depth": 1, "mlp": 8, "batch": 3, "steps": 3, "dropout": 0.1}


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


MODES = {
    "inference_mode": torch.inference_mode,
    "no_grad": torch.no_grad,
    "autocast": partial(torch.autocast, "cpu", torch.bfloat16),
    "float64": partial(default_dtype, torch.float64),
    "bfloat16": partial(default_dtype, torch.bfloat16),
    "default device": partial(torch.device, "meta"),
}


def everything(folder):
    """Each kind of work, from loading on, as values that compare."""
    trained = rulevec.pretrain("small", TASKS, out=folder / "model", device="cpu", **RECIPE)
    rulevec.save_model(
        rulevec.load_model(FIXTURES / "parity/tiny-varc.pt", device="cpu"), folder / "varc"
    )
    model = rulevec.load_model(folder / "model", device="cpu")
    start = torch.tensor(model.embeddings.vectors[0], device="cpu")
    fitted = fit(model, dropout=0.1, starts=2, depth=2, start=start)
    rulevec.save_fitted(fitted, folder / "fit")
    run = rulevec.solve(model, TASKS[:2], time_limit=1000, **BRIEF)
    return [
        trained.embeddings.backbone,
        state(fitted),
        rulevec.load_fitted(folder / "fit", model).predict(GRID),
        [result.losses for result in run.results.values()],
        rulevec.explain(model, TASKS[0], **BRIEF),
        rulevec.loss(model, start, TASKS[0]).item(),
        rulevec.trace(model, start, GRID, attention=True).logits.tolist(),
        rulevec.walk(model, start, -start, GRID, points=2),
    ]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return everything(tmp_path_factory.mktemp("plain"))


@pytest.mark.parametrize("mode", MODES)
def test_the_callers_modes_change_nothing_and_stay_as_they_were(mode, plain, tmp_path):
    def modes():
        autocast = torch.is_autocast_enabled("cpu")
        return torch.is_grad_enabled(), torch.is_inference_mode_enabled(), autocast

    with MODES[mode]():
        before = modes()
        assert everything(tmp_path) == plain
        assert modes() == before


def test_global_random_state_is_neither_read_nor_touched_even_meanwhile(tiny, plain, tmp_path):
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    torch.manual_seed(7)
    before, meanwhile = states(), []
    assert everything(tmp_path) == plain
    fitted = fit(tiny, dropout=0.1, on_step=lambda step: meanwhile.append(states()))
    assert [*meanwhile, states()] == [before] * 7
    assert state(fit(tiny, dropout=0.1, on_step=lambda step: torch.rand(9))) == state(fitted)


def test_threads_that_fit_step_for_step_get_what_each_would_alone(tiny):
    barrier = threading.Barrier(len(TASKS), timeout=60)
    work = partial(fit, tiny, dropout=0.1, embed_steps=6, backbone_steps=6)
    with ThreadPoolExecutor(len(TASKS)) as pool:
        together = list(pool.map(partial(work, on_step=lambda step: barrier.wait()), TASKS))
    with ThreadPoolExecutor(1) as pool:  # other tests may have changed this thread's OpenMP count
        assert list(map(state, together)) == list(map(state, pool.map(work, TASKS)))


def test_a_warning_names_the_callers_line(tiny):
    with pytest.warns(rulevec.RulevecWarning, match="11×11") as caught:
        rulevec.similar(tiny, [TASKS[0], mirror_task("wide", side=11)], embed_steps=1)
    assert {warning.filename for warning in caught} == {__file__}


class Failing:
    def __init__(self, error):
        self.error = error

    def __call__(self, *arguments):
        if list(map(str, arguments)) != [
            "0.0",
            "4",
        ]:  # `progress` is first told that nothing is done
            raise self.error

    run = __call__


@pytest.mark.parametrize("kind", [RuntimeError, RulevecError, MemoryError, OSError, StopIteration])
@pytest.mark.parametrize("seam", ["on_step", "loss", "optimizer", "progress"])
def test_an_exception_in_a_callback_reaches_the_user_and_fails_no_task(tiny, tmp_path, seam, kind):
    error = kind("out of memory")
    with pytest.raises(kind) as caught:
        rulevec.solve(tiny, TASKS, out=tmp_path, **{seam: Failing(error)}, **BRIEF)
    assert caught.value is error
    assert rulevec.load_run(tmp_path).results == {}


def test_an_exception_in_a_users_stage_or_optimizer_reaches_the_user(tiny):
    class Broken(torch.optim.SGD):
        def step(self):
            raise RuntimeError("mine")

    for seam in ({"stages": [Failing(RuntimeError("mine"))]}, {"optimizer": Broken}):
        with pytest.raises(RuntimeError, match="mine"):
            rulevec.solve(tiny, TASKS, **seam, **BRIEF)


@pytest.fixture(scope="module")
def calls(tiny, tmp_path_factory):
    """Arguments that are right for every public function and method."""
    folder, table = tmp_path_factory.mktemp("calls"), tiny.embeddings
    fitted, run, rule = fit(tiny), rulevec.solve(tiny, TASKS, **BRIEF), table["a"]
    rulevec.save_fitted(fitted, folder / "fit")
    labels, pairs = dict(zip("abcd", "xxyy", strict=True)), TASKS[0].train
    return {
        rulevec.adapt: (tiny, TASKS[0]),
        rulevec.apply: (tiny, rule, GRID),
        rulevec.compare: (run, run, TASKS),
        partial(rulevec.merge, out=folder / "merged"): (folder,),
        rulevec.rerank: (tiny, [run], TASKS),
        fitted.log_probability: (GRID, GRID),
        rulevec.audit: (tiny, TASKS),
        rulevec.build_library: (tiny,),
        rulevec.embed: (tiny, TASKS),
        rulevec.explain: (tiny, TASKS[0]),
        rulevec.export_embeddings: (table, folder / "e.npz"),
        partial(rulevec.finetune, out=folder / "tuned"): (tiny, mirror_task()),
        rulevec.generate: (rulevec.rule_family("lucd"),),
        rulevec.load_fitted: (folder / "fit", tiny),
        rulevec.load_labels: ("lucd/train",),
        rulevec.load_model: (),
        rulevec.import_backbone: ("torch.nn:Identity",),
        rulevec.load_run: (folder,),
        rulevec.load_tasks: ("lucd/train",),
        rulevec.familiarity: (tiny, TASKS),
        rulevec.loss: (tiny, rule, pairs),
        rulevec.neighbourhood_overlap: (table, table, [1]),
        rulevec.overlap: (TASKS, TASKS),
        partial(rulevec.pretrain, out=folder / "model"): ("small", TASKS),
        rulevec.probe: (run.embeddings, labels),
        rulevec.project: (run.embeddings,),
        rulevec.read_embeddings: (folder / "e.npz",),
        partial(rulevec.report, out=folder / "r.html"): (run,),
        rulevec.reproduce: ("lucd", folder / "paper"),
        rulevec.retrieval_ranks: (table, table),
        rulevec.rule_family: ("lucd",),
        rulevec.save_fitted: (fitted, folder / "other"),
        rulevec.save_model: (tiny, folder / "saved"),
        rulevec.save_pack: (TASKS, folder / "t.pack"),
        rulevec.score: (run, TASKS),
        rulevec.similar: (tiny, TASKS),
        rulevec.similar_pairs: (tiny, TASKS),
        rulevec.solve: (tiny, TASKS),
        rulevec.trace: (tiny, rule, GRID),
        rulevec.walk: (tiny, rule, rule, GRID),
        rulevec.word: ("turn", "a word"),
        rulevec.Family: (),
        rulevec.Family().parse: ("Trim the border",),
        rulevec.Family().tasks: (1,),
        rulevec.Pair: (GRID, GRID),
        rulevec.Task: ("id", pairs, pairs),
        rulevec.TaskSet: (TASKS, labels),
        rulevec.tally: (fitted.views(GRID),),
        run.ranked: (),
        fitted.views: (GRID,),
        fitted.predict: (GRID,),
        fitted.after: ("name",),
        run.neighbours: (table,),
        table.nearest: (rule,),
        table.similarities: (table,),
        table.mix: ({"a": 1},),
        table.subset: (["a"],),
    }


def test_every_public_function_is_among_the_calls(calls):
    functions = {getattr(rulevec, name) for name in rulevec.__all__ if name.islower()}
    assert functions <= {getattr(call, "func", call) for call in calls}


@pytest.mark.parametrize("wrong", [object(), 1j, [object()], {"a": object()}], ids=type)
def test_an_argument_of_the_wrong_type_is_refused_by_name(calls, wrong):
    flaws = []
    for function, arguments in calls.items():
        signature = inspect.signature(function)
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD or parameter.annotation is bool:
                continue
            if isinstance(wrong, list | dict) and name in ("labels", "subset", "ids"):
                continue  # any hashable value can be a label, and an unknown id is a KeyError
            bound = signature.bind(*arguments)
            bound.arguments[name] = (
                (wrong,) if parameter.kind is parameter.VAR_POSITIONAL else wrong
            )
            try:
                function(*bound.args, **bound.kwargs)
                flaws.append((function, name, "accepted"))
            except Exception as error:
                if not isinstance(error, RulevecError | TypeError) or name not in str(error):
                    flaws.append((function, name, error))
    assert not flaws, "\n".join(map(str, flaws))
