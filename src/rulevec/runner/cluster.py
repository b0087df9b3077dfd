"""Running a job on Dask workers, which get the model and the tasks by message and use no disk."""

import copy
import logging
import math
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from rulevec.engine.devices import move, pick_device
from rulevec.engine.processor import in_precision
from rulevec.errors import RulevecError, RulevecWarning, needs_extra, warn
from rulevec.runner.pace import Report
from rulevec.runner.plan import Job, Plan
from rulevec.runner.results import Result
from rulevec.runner.worker import Work, Worker
from rulevec.ttt.methods import Fitter

with needs_extra("cluster"):
    import dask.config
    import distributed
    from dask.system import CPU_COUNT

# After a time limit, results that are on their way are awaited for this long.
_GRACE_SECONDS = 10.0
_ONE_AT_A_TIME = threading.Lock()  # a Dask worker's threads share its `Worker`


@contextmanager
def executor(
    fitter: Fitter, plan: Plan, *, compiles: bool
) -> Iterator[Callable[..., Generator[Result]]]:
    if fitter.loop.on_step:
        raise RulevecError("on_step cannot reach this process from workers; leave one of them out")
    name = f"rulevec-{uuid.uuid4().hex}"
    with _client(plan) as client:
        client.register_plugin(Resident.of(fitter, plan.workers, compiles=compiles), name=name)
        try:
            yield partial(_results, client, name, plan)
        finally:
            if plan.scheduler and client.status == "running":
                client.unregister_worker_plugin(name)


def _results(
    client: Any, name: str, plan: Plan, job: Job, todo: Sequence[Result], _: Report
) -> Generator[Result]:
    """Yield results as they arrive. If a worker dies, Dask gives its group to another."""
    each = math.ceil(len(todo) / max(1, len(client.nthreads())))
    groups = plan.groups(todo, replace(job, size=max(1, min(job.size, each))))
    running: dict[Any, Sequence[Result]] = {}
    while True:
        # One group for each worker and no more, so that its time is shared out as it starts.
        workers = max(1, len(client.nthreads()))
        while len(running) < workers and (item := next(groups, None)):
            group, seconds = item
            call = partial(_work, name, job.work, group, seconds * workers, plan.seconds_left)
            running[client.submit(call, key=f"{name}-{uuid.uuid4().hex}")] = group
        if not running or plan.seconds_left < -_GRACE_SECONDS:
            return
        with suppress(TimeoutError):  # look now and then for workers that have joined
            distributed.wait(list(running), timeout=2, return_when="FIRST_COMPLETED")
        for future in [future for future in running if future.done()]:
            yield from _collected(future, running.pop(future))


def _collected(future: Any, group: Sequence[Result]) -> list[Result]:
    try:
        results, messages = future.result()
    except distributed.KilledWorker:
        return [Result(task=each.task, error="every worker that tried it died") for each in group]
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


@dataclass
class Resident(distributed.WorkerPlugin):  # type: ignore[misc]
    """Holds the model on each Dask worker, even one that joins later, so it is sent only once."""

    fitter: Fitter
    device: str
    local_workers: int
    compiles: bool
    worker: Worker | None = None

    @classmethod
    def of(cls, fitter: Fitter, local_workers: int, *, compiles: bool) -> "Resident":
        """With the device `auto`, local workers follow this process, and remote ones choose."""
        model, asked = fitter.model, fitter.model.asked_device
        device = model.device.type if local_workers and asked == "auto" else asked
        on_cpu = replace(model, backbone=copy.deepcopy(model.backbone).cpu())
        return cls(replace(fitter, model=on_cpu), device, local_workers, compiles)

    def load(self, number: Any) -> Worker:
        device = self.device
        if self.local_workers:  # a local cluster numbers its workers
            torch.set_num_threads(max(1, CPU_COUNT // self.local_workers))
            device = f"cuda:{number % torch.cuda.device_count()}" if device == "cuda" else device
        move(self.fitter.model.backbone, pick_device(device))
        model = in_precision(self.fitter.model, self.fitter.settings.precision)
        return Worker(replace(self.fitter, model=model), compiles=self.compiles)


def _work(
    name: str, work: Work, group: Sequence[Result], seconds: float, seconds_left: float
) -> tuple[list[Result], list[str]]:
    """Return the results and the warnings, which the user would not see in a worker's log."""
    host, deadline = distributed.get_worker(), time.monotonic() + seconds_left
    resident: Any = host.plugins[name]
    with _ONE_AT_A_TIME, warnings.catch_warnings(record=True, action="default") as caught:
        resident.worker = resident.worker or resident.load(host.name)
        resident.worker.deadline = deadline
        results = list(resident.worker.results(work, group, seconds))
    return results, [str(each.message) for each in caught if each.category is RulevecWarning]
