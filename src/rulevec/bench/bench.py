"""One run that times rulevec, the baseline and the device in turn, so that ratios are fair."""

import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from statistics import median
from typing import Any, get_args

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from rulevec.bench import workloads
from rulevec.bench.baseline import BATCH, Baseline
from rulevec.bench.workloads import Step, Work
from rulevec.config.recipes import Recipe, resolve_recipe
from rulevec.model.devices import pick_device, precision, seeded
from rulevec.model.model import Model
from rulevec.model.sources import load_model
from rulevec.pretraining import data
from rulevec.pretraining.learner import Learner
from rulevec.seeds import stream
from rulevec.tasks.sets import load_tasks

Row = dict[str, Any]


def bench(
    models: Sequence[str], chosen: Sequence[Work], seconds: float, device_name: str
) -> Iterator[Row]:
    """Rows of `metric` and `value` for each model and work, each timed for about `seconds`."""
    device = pick_device(device_name)
    for name in models:
        model = _model(name, device)
        recipe = resolve_recipe(
            "varc-18m" if name == "varc-18m" else "arc1-10m",
            device.type,
            **asdict(model.backbone.shape),
            steps=10**6,
            dropout=0.0,
        )
        tasks = load_tasks("arc1/train")[: len(model.embeddings)]
        for work in chosen or get_args(Work):
            variants = recipe.variants if work == "pretraining" else 1
            sized = replace(recipe, batch=workloads.batch_size(work, device), variants=variants)
            found = _measure(work, model, data.gather([tasks], [1], sized), sized, seconds)
            for metric, value in found.items():
                yield {"metric": metric, "value": value, "model": name, "work": work}


def _model(name: str, device: torch.device) -> Model:
    """Time does not depend on the weights' values, so VARC-18M's are drawn, not downloaded."""
    if name != "varc-18m":
        return load_model(None if name == "default" else name, device=str(device))
    with seeded(stream(0, "bench"), device):
        learner = Learner(resolve_recipe("varc-18m", "cpu"), load_tasks("arc1/train").ids, None)
    model = learner.to_model(name)
    model.backbone.to(device)
    return model


def _measure(
    work: Work, model: Model, corpus: data.Corpus, recipe: Recipe, seconds: float
) -> dict[str, float]:
    device, shape = model.device, model.backbone.shape
    ours = workloads.step_of(work, model, corpus, recipe)
    theirs = _baseline(work, model, corpus, replace(recipe, batch=BATCH))
    steps = {"ours": ours, "baseline": theirs}
    for step in steps.values():
        for number in range(3 if device.type == "cuda" else 1):  # compiles, and makes state
            step(number)
    memory = {side: _peak_memory(step, device) for side, step in steps.items()}

    # Whichever side has had less time goes next, so a machine's changes of pace hit both alike.
    batches, spent = dict.fromkeys(steps, 0), dict.fromkeys(steps, 0.0)
    limits: list[float] = []
    while min(spent.values()) < seconds:
        side = min(spent, key=spent.__getitem__)
        spent[side] += _timed(partial(steps[side], batches[side]), device)
        batches[side] += 1
        if side == "ours" and spent[side] > len(limits) * seconds / 8:
            limits.append(_matmul_rate(device))
    samples = [s for n in range(batches["ours"]) for s in data.batch(corpus, recipe, n)]
    rate = len(samples) / spent["ours"]
    baseline = BATCH * batches["baseline"] / spent["baseline"]
    achieved = workloads.operations(work, samples, shape) / spent["ours"]
    return {
        "samples": len(samples),
        "samples_per_second": rate,
        "tokens_per_second": workloads.tokens(samples, shape) / spent["ours"],
        "baseline_samples_per_second": baseline,
        "ratio": rate / baseline,
        "limit_gflops": median(limits) / 1e9,
        "percent_of_limit": 100 * achieved / median(limits),
        "peak_mb": memory["ours"],
        "baseline_peak_mb": memory["baseline"],
    }


def _baseline(work: Work, model: Model, corpus: data.Corpus, recipe: Recipe) -> Step:
    rows = torch.tensor(model.embeddings.vectors).repeat_interleave(recipe.variants, dim=0)
    baseline = Baseline(model.backbone, rows.to(model.device), trains_backbone=work != "embedding")
    act = baseline.predict if work == "prediction" else baseline.learn
    return lambda number: act(data.batch(corpus, recipe, number))


def _timed(act: Callable[[], object], device: torch.device) -> float:
    start = time.perf_counter()
    act()
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter() - start


def _matmul_rate(device: torch.device) -> float:
    """Operations a second in a large product, in the precision that the model uses: best of 3."""
    side = 1024 if device.type == "cpu" else 8192
    x = torch.ones(side, side, device=device)
    with precision(device):
        x = x @ x  # now in that precision
        return 2 * side**3 / min(_timed(lambda: x @ x, device) for _ in range(3))


def _peak_memory(step: Step, device: torch.device) -> float:
    """Megabytes that one step takes on top of weights and optimiser state."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        step(0)
        return (torch.cuda.max_memory_allocated(device) - before) / 1e6
    with _Tally() as tally:
        step(0)
    return float(tally.peak) / 1e6


class _Tally(TorchDispatchMode):
    """Follows the tensors that operations make, as only CUDA's allocator keeps a count."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.alive = self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        given = [arg.untyped_storage() for arg in args if torch.is_tensor(arg)]
        for output in filter(torch.is_tensor, result if isinstance(result, tuple) else (result,)):
            storage = output.untyped_storage()
            if not any(storage is other for other in given):  # a view takes no memory
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size: int) -> None:
        self.alive += size
        self.peak = max(self.peak, self.alive)
