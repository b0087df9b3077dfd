"""A run's groups on Dask workers. They get the model and the tasks by message, and use no disk."""

import logging
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import torch

from rulevec.errors import RulevecError, RulevecWarning, needs_extra, warn
from rulevec.model.devices import move, pick_device
from rulevec.model.model import Model, assemble, stored_weights
from rulevec.model.variant_rows import VariantRows
from rulevec.results.run import Result
from rulevec.runner.groups import Group
from rulevec.runner.plan import Plan
from rulevec.ttt.pace import Report
from rulevec.ttt.procedure import Procedure

with needs_extra("cluster"):
    import dask.config
    import distributed
    from dask.system import CPU_COUNT

_GRACE = 10.0  # seconds past a time limit for results that are on their way


class Works(Protocol):
    def results(self, group: Group, seconds: float, /) -> Iterator[Result]: ...


@contextmanager
def executor(
    model: Model,
    procedure: Procedure,
    plan: Plan,
    make_worker: Callable[[Model], Works],
    size: Callable[..., int],
) -> Iterator[Callable[[Group, Report], Iterator[Result]]]:
    """`size(work, workers=…)` says how many tasks a worker is given at a time."""
    if procedure.on_step:
        raise RulevecError("on_step cannot reach this process from workers; leave one of them out")
    resident = Resident.of(model, plan.workers, make_worker)
    with _client(plan) as client, _installed(client, resident, plan) as name:
        yield partial(_results, client, name, plan, size)


def _results(
    client: Any, name: str, plan: Plan, size: Callable[..., int], work: Group, report: Report
) -> Iterator[Result]:
    """Results as they arrive. Dask gives the group of a worker that died to another."""
    groups = plan.groups(work, size(work, workers=max(1, len(client.nthreads()))))
    running: dict[Any, Group] = {}
    while True:
        # One group for each worker and no more, so that its time is shared out as it starts.
        workers = max(1, len(client.nthreads()))
        while len(running) < workers and (item := next(groups, None)):
            group, seconds = item
            job = partial(_work, name, group, min(seconds * workers, plan.seconds_left))
            running[client.submit(job, key=f"{name}-{uuid.uuid4().hex}")] = group
        if not running or plan.seconds_left < -_GRACE:
            return
        with suppress(TimeoutError):  # look now and then for workers that have joined
            distributed.wait(list(running), timeout=2, return_when="FIRST_COMPLETED")
        for future in [future for future in running if future.done()]:
            for result in _collected(future, running.pop(future)):
                yield result
                report(1)


def _collected(future: Any, group: Group) -> list[Result]:
    try:
        results, messages = future.result()
    except distributed.KilledWorker:
        return [Result(task=task, error="every worker that tried it died") for task in group.tasks]
    finally:
        future.release()  # Dask would compute a result that we hold again, if its worker died
    for message in messages:
        warn(message)
    return list(results)


@contextmanager
def _client(plan: Plan) -> Iterator[Any]:
    with ExitStack() as stack:
        # Dask would have workers hand freed memory back at once, and fault it in again each step.
        trim = "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_"
        stack.enter_context(dask.config.set({trim: None}))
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
def _installed(client: Any, resident: "Resident", plan: Plan) -> Iterator[str]:
    """Give the model to every worker, also to those that join or restart later."""
    name = f"rulevec-{uuid.uuid4().hex}"
    client.register_plugin(resident, name=name)
    try:
        yield name
    finally:
        if plan.scheduler and client.status == "running":
            client.unregister_worker_plugin(name)


@dataclass(kw_only=True)
class Resident(distributed.WorkerPlugin):  # type: ignore[misc]
    """What a Dask worker keeps for a run: its model is loaded, and compiled, once."""

    parts: tuple[Any, ...]
    variant_rows: VariantRows | None
    make_worker: Callable[[Model], Works]
    device: str
    local_workers: int
    worker: Works | None = None

    @classmethod
    def of(
        cls, model: Model, local_workers: int, make_worker: Callable[[Model], Works]
    ) -> "Resident":
        """With `auto`, workers on this machine use our kind of device, and others their best."""
        weights = {
            key: value.cpu().numpy() for key, value in stored_weights(model.backbone).items()
        }
        table, like_ours = model.embeddings, local_workers and model.asked_device == "auto"
        return cls(
            parts=(model.name, model.backbone.config, weights, table.ids, table.vectors),
            variant_rows=model.variant_rows,
            make_worker=make_worker,
            device=model.device.type if like_ours else model.asked_device,
            local_workers=local_workers,
        )

    def load(self, number: Any) -> Works:
        device = self.device
        if self.local_workers:  # a local cluster numbers its workers
            torch.set_num_threads(max(1, CPU_COUNT // self.local_workers))
            device = f"cuda:{number % torch.cuda.device_count()}" if device == "cuda" else device
        name, config, arrays, ids, table = self.parts
        weights = {key: torch.tensor(array) for key, array in arrays.items()}
        model = assemble(name, config, weights, ids, torch.tensor(table))
        move(model.backbone, pick_device(device))
        return self.make_worker(replace(model, variant_rows=self.variant_rows))


_ONE_AT_A_TIME = threading.Lock()  # a Dask worker's threads share its `Worker`


def _work(name: str, group: Group, seconds: float) -> tuple[list[Result], list[str]]:
    """The results, and the warnings, which the user would not see in a worker's log."""
    host = distributed.get_worker()
    resident: Any = host.plugins[name]
    with _ONE_AT_A_TIME, warnings.catch_warnings(record=True, action="default") as caught:
        resident.worker = resident.worker or resident.load(host.name)
        results = list(resident.worker.results(group, seconds))
    return results, [str(each.message) for each in caught if each.category is RulevecWarning]
