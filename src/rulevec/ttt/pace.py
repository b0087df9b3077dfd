"""Counting the work that is done, for a progress bar and against a deadline."""

import math
import time
from collections.abc import Callable

Report = Callable[[float], object]
"""Told of further work, in fractions of a task."""


class Pace:
    def __init__(self, report: Report | None = None, seconds_each: float = math.inf) -> None:
        self.report, self.seconds_each = report, seconds_each
        self.start, self.done = time.monotonic(), 0.0

    @property
    def limited(self) -> bool:
        return self.seconds_each < math.inf

    def advance(self, work: float) -> bool:
        """Count `work`, in fractions of a task, and say whether there is time to do it."""
        self.done += work
        if self.report:
            self.report(work)
        return not self.limited or time.monotonic() - self.start <= self.done * self.seconds_each
