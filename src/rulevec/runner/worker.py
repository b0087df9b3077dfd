"""One process's part of a job: some tasks in, their results out, whatever goes wrong."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from rulevec.engine.compiled import compiled
from rulevec.errors import DivergedError, first_line, warn
from rulevec.runner.identity import runs_users_code
from rulevec.runner.pace import TYPICAL_TOKENS, Pace, Report
from rulevec.runner.results import Result
from rulevec.tasks.task import Task
from rulevec.ttt.methods import Fitter

Work = Callable[[Fitter, Sequence[Result], Pace], Iterable[Result]]
"""From what is known of some tasks so far, a new result for each, in order."""


class Worker:
    """It remembers the token budget that fitted in memory, and how long answering takes."""

    def __init__(self, fitter: Fitter, *, compiles: bool) -> None:
        backbone = compiled(fitter.model.backbone) if compiles else fitter.model.backbone
        self.fitter = replace(fitter, model=replace(fitter.model, backbone=backbone))
        self.answering: list[float] = []

    def results(
        self, work: Work, group: Sequence[Result], seconds: float, report: Report | None = None
    ) -> Iterator[Result]:
        """A result for each task, in order. Steps are left out where `seconds` would not do."""
        end, waiting = time.monotonic() + seconds, list(group)
        while waiting:
            pace = Pace(report, (end - time.monotonic()) / len(waiting), self.answering)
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
                    share = (end - time.monotonic()) / len(waiting)
                    yield from self.results(work, [waiting.pop(0)], share, report)


def one_by_one(do: Callable[[Fitter, Task, Pace], Result]) -> Work:
    return lambda fitter, group, pace: (do(fitter, each.task, pace) for each in group)
