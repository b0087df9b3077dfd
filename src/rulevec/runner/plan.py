"""Where a run's work is done, and by when."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rulevec.config.fields import checked
from rulevec.errors import RulevecError
from rulevec.tasks.task import Task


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

    def groups(self, tasks: Sequence[Task], size: int) -> Iterator[tuple[Sequence[Task], float]]:
        """Each group with its share of the time that is left when it is asked for.

        So what one task does not use goes to the others. They end when the time is up.
        """
        size = 1 if self.time_limit else size
        for first in range(0, len(tasks), size):
            if self.seconds_left <= 0:
                return
            yield tasks[first : first + size], self.seconds_left / (len(tasks) - first)
