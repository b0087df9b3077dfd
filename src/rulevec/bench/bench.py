"""One run that times rulevec, the baseline and the device in turn, so that ratios are fair."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import get_args

import torch

from rulevec.bench import workloads
from rulevec.bench.baseline import Baseline
from rulevec.bench.workloads import Step, Work
from rulevec.checkpoints.load import load_model
from rulevec.engine.devices import move, pick_device
from rulevec.engine.processor import Product, by_onednn, in_precision, product_in
from rulevec.model.backend import generator, selected
from rulevec.model.model import Model
from rulevec.model.vit import ViT
from rulevec.pretraining import data
from rulevec.pretraining.learner import Learner
from rulevec.pretraining.recipes import Recipe, RecipeName, resolve_recipe
from rulevec.seeds import stream
from rulevec.tasks.sets import load_tasks

GPU_TURN = 16  # steps
MATMUL_SIDES = {"cuda": 8192, "mps": 4096}


def bench(
    models: Sequence[str], chosen: Sequence[str], seconds: float, device_name: str, precision: str
) -> Iterator[tuple[str, str, dict[str, float]]]:
    """Time each kind of work on each model for about `seconds`, and yield its figures."""
    device = pick_device(device_name)
    for name in models:
        model = in_precision(_model(name, device), precision)
        for work in (work for work in get_args(Work) if work in chosen or not chosen):
            with selected(device):
                found = _measure(work, model, *_data(work, model, precision), seconds)
            yield name, work, found


def steady_rate(model: Model, work: Work, seconds: float) -> float:
    """Measure the samples per second, once everything is compiled and recorded."""
    model = in_precision(model, "auto")
    corpus, recipe = _data(work, model, "auto")
    clock = _Clock(workloads.step_of(work, model, corpus, recipe), model.device)
    clock.warm_up()
    while clock.seconds < seconds:
        clock.take_turn()
    return recipe.batch * len(clock.numbers) / clock.seconds


def _model(name: str, device: torch.device) -> Model:
    """Load a model. VARC-18M gets random weights, as their values do not affect the time."""
    if name != "varc-18m":
        return load_model(name, device=str(device))
    learner = Learner(resolve_recipe("varc-18m", "cpu"), load_tasks("arc1/train").ids, None)
    model = replace(learner.to_model(name), defaults={"preset": "paper"})
    move(model.backbone, device)
    return model


def _vit(model: Model) -> ViT:
    assert isinstance(model.backbone, ViT)  # any other backbone needs its module to load
    return model.backbone


def _data(work: Work, model: Model, precision: str) -> tuple[data.Corpus, Recipe]:
    """Prepare the batches. A model that follows VARC's recipe gets its dropout and batch sizes."""
    varc = model.defaults.get("preset") == "paper"
    config = model.shape | {"precision": precision}
    size = workloads.batch_size(work, model.device, varc=varc)
    preset: RecipeName = "varc-18m" if varc else "arc1-10m"
    recipe = resolve_recipe(preset, model.device.type, **config, steps=10**6, batch=size)
    recipe = recipe if work == "pretraining" else replace(recipe, variants=1)
    return data.gather([load_tasks("arc1/train")[: len(model.embeddings)]], [1], recipe), recipe


class _Clock:
    """Times steps. A GPU gets several at once, as the host prepares one while it runs another."""

    def __init__(self, step: Step, device: torch.device) -> None:
        self.step, self.device, self.turn = step, device, GPU_TURN if device.type == "cuda" else 1
        self.seconds = 0.0
        self.numbers: list[int] = []

    def warm_up(self) -> None:
        """Compile, and record a graph for every shape, which happens on that shape's second run."""
        numbers = [*range(2 * self.turn)] * 2 if self.device.type == "cuda" else [0]
        _timed(lambda: [self.step(number) for number in numbers], self.device)

    def take_turn(self) -> None:
        numbers = [len(self.numbers) + n for n in range(self.turn)]
        if self.device.type == "cuda":  # reuse the warm-up's shapes, so that nothing is compiled
            numbers = [number % (2 * self.turn) for number in numbers]
        self.seconds += _timed(lambda: [self.step(number) for number in numbers], self.device)
        self.numbers += numbers


def _measure(
    work: Work, model: Model, corpus: data.Corpus, recipe: Recipe, seconds: float
) -> dict[str, float]:
    device, backbone = model.device, _vit(model)
    # The official scripts pre-train with 32 pairs on each GPU, and otherwise take 8.
    official = replace(recipe, batch=32 if (work, device.type) == ("pretraining", "cuda") else 8)
    ours = _Clock(workloads.step_of(work, model, corpus, recipe), device)
    theirs = _Clock(_baseline(work, model, corpus, official), device)
    ours.warm_up()
    theirs.warm_up()

    # Whichever side has had less time goes next, so a machine's changes of pace hit both alike.
    limits: list[float] = []
    while (clock := min(ours, theirs, key=lambda clock: clock.seconds)).seconds < seconds:
        clock.take_turn()
        if ours.seconds > len(limits) * seconds / 8:
            limits.append(_limit(device, backbone.backend.dtype))
    samples = [sample for number in ours.numbers for sample in data.batch(corpus, recipe, number)]
    rate = len(samples) / ours.seconds
    baseline = official.batch * len(theirs.numbers) / theirs.seconds
    achieved = workloads.operations(work, samples, backbone) / ours.seconds
    return {
        "samples": len(samples),
        "samples_per_second": rate,
        "tokens_per_second": workloads.tokens(samples, backbone) / ours.seconds,
        "baseline_samples_per_second": baseline,
        "ratio": rate / baseline,
        "limit_gflops": median(limits) / 1e9,
        "percent_of_limit": 100 * achieved / median(limits),
    }


def _baseline(work: Work, model: Model, corpus: data.Corpus, recipe: Recipe) -> Step:
    rows = torch.tensor(model.embeddings.vectors).repeat_interleave(recipe.variants, dim=0)
    options = {"trains_backbone": work != "embedding"}
    baseline = Baseline(_vit(model), rows.to(model.device), dropout=recipe.dropout, **options)
    act = baseline.predict if work == "prediction" else baseline.learn
    return lambda number: act(data.batch(corpus, recipe, number))


def _timed(act: Callable[[], object], device: torch.device) -> float:
    start = time.perf_counter()
    act()
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter() - start


def _limit(device: torch.device, dtype: torch.dtype) -> float:
    """Find the best rate of any matrix product that this precision allows."""
    if device.type != "cpu":
        return _matmul_rate(torch.mm, device, dtype)
    ways: set[tuple[Product, torch.dtype]] = {(torch.mm, torch.float32), (product_in(dtype), dtype)}
    if torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available():
        ways.add((by_onednn, torch.float32))
    return max(_matmul_rate(product, device, kind) for product, kind in ways)


def _matmul_rate(product: Product, device: torch.device, dtype: torch.dtype) -> float:
    """Measure the operations per second in a large product, as the best of three.

    The numbers are random, as a GPU multiplies equal ones faster.
    """
    side = MATMUL_SIDES.get(device.type, 1024)
    x = torch.empty(side, side, device=device, dtype=dtype)
    x.normal_(generator=generator(stream(0, "bench"), device))
    _timed(lambda: product(x, x), device)
    return 2 * side**3 / min(_timed(lambda: product(x, x), device) for _ in range(3))
