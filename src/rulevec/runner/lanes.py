"""Worker threads on a CPU: fitting tasks side by side is faster than giving each all the cores.

Each thread is called a lane. Threads suffice because torch releases the interpreter lock while it
computes. Unlike processes, they share the model and need no `__main__` guard in a user's script.
"""

import math
import queue
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from rulevec.model.vit import ViT
from rulevec.runner.identity import runs_users_code
from rulevec.runner.pace import Report
from rulevec.runner.plan import Job, Plan
from rulevec.runner.results import Result
from rulevec.runner.worker import Worker
from rulevec.ttt.methods import Fitter

# A tenth of a step holds the interpreter lock, so more lanes would only wait for each other. In a
# model narrower than `_MIN_WIDTH` that share is larger, and lanes do not pay at all.
_MAX_LANES, _MIN_WIDTH = 8, 256
# Generous estimates of a lane's memory: the weights with their gradients and moments, and the
# activations for each token, block and unit of width.
_COPIES_OF_WEIGHTS, _ACTIVATION_BYTES = 12, 100


@contextmanager
def threads_within_quota(device: torch.device) -> Iterator[None]:
    """torch starts a thread for each of the machine's cores, even if a container may use fewer."""
    before = torch.get_num_threads()
    if device.type != "cpu" or before == 1:
        yield
        return
    import joblib  # slow to import

    torch.set_num_threads(min(before, joblib.cpu_count()))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def count_lanes(fitter: Fitter, groups: int) -> int:
    """A user's code may not expect threads, so it gets one lane."""
    backbone, cores = fitter.model.backbone, torch.get_num_threads()
    if runs_users_code(fitter) or fitter.loop.on_step or not isinstance(backbone, ViT):
        return 1
    config = backbone.config
    if min(cores, groups) < 2 or backbone.device.type != "cpu" or config.width < _MIN_WIDTH:
        return 1
    each = _COPIES_OF_WEIGHTS * sum(weight.nbytes for weight in backbone.parameters())
    each += _ACTIVATION_BYTES * fitter.settings.token_budget * config.depth * config.width
    most = max(1, min(cores, groups, _MAX_LANES, free_memory() // each))
    return cores // math.ceil(cores / most)  # all lanes get the same number of cores


def free_memory(root: Path = Path("/")) -> int:
    """Count the bytes that are free, within the limits of a container or a batch job."""
    import psutil  # a GPU does without it

    used = psutil.Process().memory_info().rss
    limits = (limit - used for limit in _cgroup_limits(root))
    return int(min([psutil.virtual_memory().available, *limits]))


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the memory limits of this process's control group and of all groups above it."""
    mount = root / "sys/fs/cgroup"
    with suppress(OSError):  # only Linux has them
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):  # a group without a limit says "max"
                    yield int((mount / controllers / group / name).read_text())


def side_by_side(
    worker: Worker, lanes: int, plan: Plan, job: Job, todo: Sequence[Result], report: Report
) -> Iterator[Result]:
    """Yield results as they arrive. They, the progress and any error reach the calling thread."""
    cores, groups = torch.get_num_threads(), plan.groups(todo, job)
    news: queue.SimpleQueue[Result | float | Future[None]] = queue.SimpleQueue()

    def work(group: Sequence[Result], seconds: float) -> None:
        torch.get_num_threads()  # torch sets a new thread up on first use, which would undo this
        torch.set_num_threads(cores // lanes)
        for result in worker.results(job.work, group, seconds, news.put):
            news.put(result)

    pool, running = ThreadPoolExecutor(lanes), 0
    try:
        while True:
            # No group waits in the pool, so that its time is shared out as it starts.
            while running < lanes and (item := next(groups, None)):
                started = pool.submit(work, item[0], item[1] * lanes)
                started.add_done_callback(news.put)
                running += 1
            if not running:
                return
            match news.get():
                case Result() as result:
                    yield result
                case Future() as ended:
                    running -= 1
                    ended.result()
                case more:
                    report(more)
    finally:
        worker.interrupted.set()
        pool.shutdown()
        worker.interrupted.clear()
        torch.set_num_threads(cores)  # threads that start later take the last number that was set
