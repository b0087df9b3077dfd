"""Where a run's work is done, and by when."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from rulevec.config.fields import checked
from rulevec.errors import RulevecError
from rulevec.runner.groups import Group
from rulevec.ttt.procedure import Procedure
from rulevec.ttt.stages import cost

_WORTH_COMPILING = 600_000  # forward passes of a sample, or about 40 tasks by `standard`


@dataclass(frozen=True, kw_only=True)
class Plan:
    workers: int = 0
    scheduler: str | None = None
    time_limit: float | None = None
    start: float = field(default_factory=lambda: time.monotonic())

    def __post_init__(self) -> None:
        if checked("workers", self.workers, int) < 0:
            raise RulevecError(f"workers must be at least 0, not {self.workers}")
        if self.workers and self.scheduler:
            raise RulevecError("workers starts a cluster and scheduler joins one; give only one")
        if self.time_limit is not None and not checked("time_limit", self.time_limit, float) > 0:
            raise RulevecError(f"time_limit must be above 0 seconds, not {self.time_limit}")

    @property
    def seconds_left(self) -> float:
        return (self.time_limit or math.inf) - (time.monotonic() - self.start)

    def groups(self, work: Group, size: int) -> Iterator[tuple[Group, float]]:
        """Each group with its share of the time that is left when it is asked for.

        So what one group does not use goes to the others. They end when the time is up.
        """
        for first in range(0, len(work.tasks), size):
            if self.seconds_left <= 0:
                return
            tasks = work.tasks[first : first + size]
            yield work.of(tasks), self.seconds_left * len(tasks) / (len(work.tasks) - first)

    def worth_compiling(self, procedure: Procedure, tasks: int) -> bool:
        """Compiling takes tens of seconds, and would bypass the hooks of a user's stage."""
        loop = procedure.loop()
        work = tasks * sum(cost(stage, loop) for stage in procedure.stages)
        return work >= _WORTH_COMPILING and self.seconds_left > 300 and not procedure.own_stages
