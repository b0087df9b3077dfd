"""What is to be done with a task set, where, and by when."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rulevec.arguments import bounded, checked
from rulevec.errors import RulevecError
from rulevec.runner.pace import cost
from rulevec.runner.results import Result
from rulevec.runner.worker import Work
from rulevec.ttt.methods import Fitter

# Compiling pays from this many forward passes of a sample, which is about 40 tasks by `standard`.
_WORTH_COMPILING = 600_000
_GROWTH = 4


@dataclass(frozen=True)
class Job:
    """One round over the tasks."""

    work: Work
    size: int = 1
    """The most tasks that share their passes."""
    share: float = 1.0
    """This round's share of all the work on a task."""
    grows: bool = False
    """Whether groups start with one task and grow to `size`, so that first results come early."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    workers: int = 0
    scheduler: Any = None  # an address, or a Dask cluster, which holds one
    time_limit: float | None = None
    shard: tuple[int, int] | None = None
    start: float = field(default_factory=lambda: time.monotonic())

    def __post_init__(self) -> None:
        bounded("workers", self.workers, 0, 1024)
        if self.shard is not None:
            object.__setattr__(self, "shard", _read_shard(self.shard))
        if not isinstance(getattr(self.scheduler, "scheduler_address", self.scheduler), str | None):
            raise RulevecError(f"scheduler must be an address or a cluster, not {self.scheduler!r}")
        if self.workers and self.scheduler:
            raise RulevecError("workers starts a cluster and scheduler joins one; give only one")
        if self.time_limit is not None and not checked("time_limit", self.time_limit, float) > 0:
            raise RulevecError(f"time_limit must be above 0 seconds, not {self.time_limit}")

    @property
    def seconds_left(self) -> float:
        return (self.time_limit or math.inf) - (time.monotonic() - self.start)

    def groups(self, todo: Sequence[Result], job: Job) -> Iterator[tuple[Sequence[Result], float]]:
        """Yield each group of tasks with its share of the time that is left at that moment.

        Time that one group does not use thus goes to the others. None follows once the time is up.
        """
        size = 1 if job.grows else job.size
        while todo and self.seconds_left > 0:
            group = todo[:size]
            yield group, self.seconds_left * len(group) / len(todo)
            todo, size = todo[size:], min(_GROWTH * size, job.size)

    def worth_compiling(self, fitter: Fitter, tasks: int) -> bool:
        """Compiling takes tens of seconds, and would bypass the hooks of a user's stage."""
        work = tasks * sum(cost(stage, fitter.loop) for stage in fitter.stages)
        return work >= _WORTH_COMPILING and self.seconds_left > 300 and not fitter.own_stages


def _read_shard(shard: Sequence[int]) -> tuple[int, int]:
    """Job arrays count from 0 or from 1, so shard N of N is shard 0."""
    if len(shard) != 2 or not 0 <= shard[0] <= shard[1] or not 1 <= shard[1] <= 10**6:
        raise RulevecError("shard must be I/N, with N from 1 to 1000000 and I from 0 to N")
    return int(shard[0] % shard[1]), int(shard[1])
