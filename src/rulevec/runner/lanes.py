"""A job's groups side by side on a CPU's cores, which is faster than all cores on each in turn.

A lane is a thread. torch lets go of the interpreter while it computes, the model is shared, and a
user's script needs no guard, as it would for processes.
"""

import math
import queue
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import torch

from rulevec.model.vit import ViT
from rulevec.runner.identity import runs_users_code
from rulevec.runner.pace import Report
from rulevec.runner.plan import Job, Plan
from rulevec.runner.results import Result
from rulevec.runner.worker import Worker
from rulevec.ttt.methods import Fitter

_MOST = 8  # a tenth of a step holds the interpreter, so more lanes would wait for each other
_WIDE = 256  # the least width at which that is so
_COPIES = 12  # of the weights in a lane, with gradients, moments, and room to spare
_ACTIVATIONS = 100  # bytes for a token, a block and a number of the width, with room to spare


def count_lanes(fitter: Fitter, groups: int) -> int:
    """A user's code may not expect threads, so it gets one lane."""
    backbone, cores = fitter.model.backbone, torch.get_num_threads()
    if runs_users_code(fitter) or fitter.loop.on_step or not isinstance(backbone, ViT):
        return 1
    config = backbone.config
    if min(cores, groups) < 2 or backbone.device.type != "cpu" or config.width < _WIDE:
        return 1
    each = _COPIES * sum(weight.nbytes for weight in backbone.parameters())
    each += _ACTIVATIONS * fitter.settings.token_budget * config.depth * config.width
    most = max(1, min(cores, groups, _MOST, free_memory() // each))
    return cores // math.ceil(cores / most)  # with equal threads, and few cores left over


def free_memory() -> int:
    """A container or a batch job may be allowed less than the machine has."""
    import psutil  # a GPU does without it

    free, root = [int(psutil.virtual_memory().available)], Path("/sys/fs/cgroup")
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition(":/")[2].strip())
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # "max"
                free.append(int((root / group / "memory.max").read_text()))
    return min(free)


def side_by_side(
    worker: Worker, lanes: int, plan: Plan, job: Job, todo: Sequence[Result], report: Report
) -> Iterator[Result]:
    """Results as they arrive. They, the progress and any error reach the calling thread alone."""
    cores, groups, stopped = torch.get_num_threads(), plan.groups(todo, job.size), threading.Event()
    news: queue.SimpleQueue[Result | float | Future[None]] = queue.SimpleQueue()

    def tell(more: float) -> None:
        if stopped.is_set():
            raise CancelledError
        news.put(more)

    def work(group: Sequence[Result], seconds: float) -> None:
        torch.get_num_threads()  # torch sets a new thread up on first use, which would undo this
        torch.set_num_threads(cores // lanes)
        for result in worker.results(job.work, group, seconds, tell):
            news.put(result)

    pool, running = ThreadPoolExecutor(lanes), 0
    try:
        while True:
            # No group waits in the pool, so that its time is shared out as it starts.
            while running < lanes and (item := next(groups, None)):
                started = pool.submit(work, item[0], min(item[1] * lanes, plan.seconds_left))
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
        stopped.set()
        pool.shutdown()
        torch.set_num_threads(cores)  # threads that start later take the last number that was set
