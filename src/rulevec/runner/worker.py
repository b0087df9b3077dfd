"""Fitting a group of tasks in one process, with a result for each task even if it fails."""

import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from rulevec.engine.compiled import compiled
from rulevec.errors import DivergedError, first_line, warn
from rulevec.model.backbones import before_pass
from rulevec.runner.identity import runs_users_code
from rulevec.runner.pace import TYPICAL_TOKENS, Pace, Report
from rulevec.runner.results import Result
from rulevec.tasks.task import Task
from rulevec.ttt.methods import Fitter

Work = Callable[[Fitter, Sequence[Result], Pace], Iterable[Result]]
"""Takes what is known of some tasks so far, and gives a new result for each, in order."""


class _Stopped(BaseException):
    """Abandons the task in hand. Like `KeyboardInterrupt`, it passes a user's `except` clauses."""


class Worker:
    """Fits groups of tasks. It remembers the token budget that fitted in memory."""

    def __init__(self, fitter: Fitter, *, compiles: bool) -> None:
        backbone = compiled(fitter.model.backbone) if compiles else fitter.model.backbone
        self.fitter = replace(fitter, model=replace(fitter.model, backbone=backbone))
        self.answering: list[float] = []
        self.deadline = math.inf
        self.interrupted = threading.Event()

    def results(
        self, work: Work, group: Sequence[Result], seconds: float, report: Report | None = None
    ) -> Iterator[Result]:
        """Yield a result for each task, in order, leaving out steps to finish within `seconds`.

        At the deadline, or once `interrupted` is set, it ends before the next pass.
        """
        context = contextvars.copy_context()  # so that the caller's own passes are never stopped
        context.run(before_pass.set, self._stop_if_due)
        results = self._results(work, list(group), time.monotonic() + seconds, report)
        try:
            while result := context.run(next, results, None):
                yield result
        except _Stopped:
            return

    def _stop_if_due(self) -> None:
        if self.interrupted.is_set() or time.monotonic() > self.deadline:
            raise _Stopped

    def _results(
        self, work: Work, waiting: list[Result], end: float, report: Report | None
    ) -> Iterator[Result]:
        while waiting:
            pace = Pace(report, self._seconds_for_steps(end, len(waiting)), self.answering)
            try:
                for result in work(self.fitter, tuple(waiting), pace):
                    del waiting[0]
                    yield result
                return
            except DivergedError as error:
                cause, can_shrink = str(error), False
            except (RuntimeError, MemoryError) as error:  # what torch raises
                cause = first_line(error) if str(error) else "out of memory"
                budget = self.fitter.settings.token_budget // 2
                can_shrink = "out of memory" in cause and 2 * budget > TYPICAL_TOKENS
                if runs_users_code(self.fitter) and not can_shrink:
                    raise
            # Only here, outside the handler, has the traceback let go of the tensors.
            if can_shrink:
                self.fitter = self.fitter.but(token_budget=budget)
                warn(f"out of memory; going on with a token budget of {budget}")
            elif len(waiting) == 1:
                yield Result(task=waiting.pop().task, error=cause)
            else:  # find the task that is to blame
                while waiting:
                    now = time.monotonic()
                    own_end = now + (end - now) / len(waiting)
                    yield from self._results(work, [waiting.pop(0)], own_end, report)

    def _seconds_for_steps(self, end: float, tasks: int) -> float:
        """Decide how long each task may train, so that there is time left to answer it.

        If time is short, a task still trains for as long as it takes to answer, and later tasks
        are not reached. Training never takes more than half of the time until the deadline.
        """
        now, answering = time.monotonic(), fmean(self.answering or [0])
        share = max((end - now) / tasks - answering, answering)
        return min(share, (self.deadline - now) / tasks / 2)


def one_by_one(do: Callable[[Fitter, Task, Pace], Result]) -> Work:
    return lambda fitter, group, pace: (do(fitter, each.task, pace) for each in group)
