"""A run's groups on Dask workers. They get the model and the tasks by message, and use no disk."""

import logging
import math
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from rulevec.config.settings import Settings
from rulevec.errors import RulevecError, needs_extra
from rulevec.model.devices import pick_device
from rulevec.model.model import Model, assemble
from rulevec.results.run import Result
from rulevec.runner.fitter import Fitter, group_size
from rulevec.runner.plan import Plan
from rulevec.tasks.task import Task

with needs_extra("cluster"):
    import distributed
    from dask.system import CPU_COUNT

_GRACE = 10.0  # seconds past a time limit for results that are on their way


def results(
    model: Model, tasks: Sequence[Task], settings: Settings, plan: Plan, *, answers: bool
) -> Iterator[Result]:
    """Results as they arrive. Dask gives the group of a worker that died to another."""
    # A group's results come back together, so tasks that finish one by one travel alone.
    size = group_size(settings) if settings.method == "embed" else 1
    with _client(plan) as client, _installed(client, model, settings, plan, answers, tasks) as name:
        size = min(size, math.ceil(len(tasks) / max(1, len(client.nthreads()))))
        groups = plan.groups(tasks, size)
        running: dict[Any, Sequence[Task]] = {}
        while True:
            # One group for each worker and no more, so that its time is shared out as it starts.
            workers = max(1, len(client.nthreads()))
            while len(running) < workers and (item := next(groups, None)):
                group, seconds = item
                seconds = min(seconds * workers, plan.seconds_left)
                job = partial(_work, name, group, seconds)
                running[client.submit(job, key=f"{name}-{uuid.uuid4().hex}")] = group
            if not running or plan.seconds_left < -_GRACE:
                return
            with suppress(TimeoutError):  # look now and then for workers that have joined
                distributed.wait(list(running), timeout=2, return_when="FIRST_COMPLETED")
            for future in [future for future in running if future.done()]:
                yield from _collected(future, running.pop(future))


def _collected(future: Any, group: Sequence[Task]) -> list[Result]:
    try:
        return list(future.result())
    except distributed.KilledWorker:
        return [Result(task=task, error="every worker that tried it died") for task in group]


@contextmanager
def _client(plan: Plan) -> Iterator[Any]:
    with ExitStack() as stack:
        cluster = plan.scheduler or stack.enter_context(
            distributed.LocalCluster(
                n_workers=plan.workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        except (OSError, ValueError) as error:
            raise RulevecError(f"cannot reach the scheduler {plan.scheduler}: {error}") from error
        try:
            with client.as_current():
                yield client
        except (OSError, distributed.client.FutureCancelledError) as error:
            raise RulevecError("lost the scheduler; the same command resumes a kept run") from error


@contextmanager
def _installed(
    client: Any, model: Model, settings: Settings, plan: Plan, answers: bool, tasks: Sequence[Task]
) -> Iterator[str]:
    """Give the model to every worker, also to those that join or restart later."""
    weights = {key: value.cpu().numpy() for key, value in model.backbone.state_dict().items()}
    table = model.embeddings
    plugin = _Resident(
        parts=(model.name, model.backbone.shape, weights, table.ids, table.vectors),
        settings=settings,
        answers=answers,
        tasks=len(tasks),
        device=model.device.type if plan.workers else "auto",
        local_workers=plan.workers,
    )
    name = f"rulevec-{uuid.uuid4().hex}"
    client.register_plugin(plugin, name=name)
    try:
        yield name
    finally:
        if plan.scheduler and client.status == "running":
            client.unregister_worker_plugin(name)


@dataclass(kw_only=True)
class _Resident(distributed.WorkerPlugin):  # type: ignore[misc]
    """What a worker keeps for a run: its model is loaded, and compiled, once."""

    parts: tuple[Any, ...]
    settings: Settings
    answers: bool
    tasks: int
    device: str
    local_workers: int
    fitter: Fitter | None = None

    def load(self, worker: Any) -> Fitter:
        device = self.device
        if self.local_workers:
            torch.set_num_threads(max(1, CPU_COUNT // self.local_workers))
        if device == "cuda":  # a local cluster numbers its workers
            device = f"cuda:{worker.name % torch.cuda.device_count()}"
            torch.cuda.set_device(device)
        name, shape, arrays, ids, table = self.parts
        weights = {key: torch.tensor(array) for key, array in arrays.items()}
        model = assemble(name, shape, weights, ids, torch.tensor(table))
        model.backbone.to(pick_device(device))
        return Fitter(model, self.settings, answers=self.answers, tasks=self.tasks)


_ONE_AT_A_TIME = threading.Lock()  # a worker's threads would share torch's random state


def _work(name: str, group: Sequence[Task], seconds: float) -> list[Result]:
    worker = distributed.get_worker()
    resident: Any = worker.plugins[name]
    with _ONE_AT_A_TIME:
        resident.fitter = resident.fitter or resident.load(worker)
        return list(resident.fitter.results(group, seconds))
