"""One process's part of a run: a group of tasks in, their results out, whatever goes wrong."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

from rulevec.errors import RulevecError, first_line, warn
from rulevec.model.compiled import compiled
from rulevec.model.model import Model
from rulevec.results.run import Result, waypoints
from rulevec.runner.groups import TYPICAL_TOKENS, Group
from rulevec.tasks.task import Task
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.pace import Pace, Report
from rulevec.ttt.procedure import Procedure


class Worker:
    """It remembers the token budget that fitted in memory, and how long answering takes."""

    def __init__(
        self, model: Model, procedure: Procedure, *, answers: bool, compiles: bool
    ) -> None:
        self.model = replace(model, backbone=compiled(model.backbone)) if compiles else model
        self.procedure, self.answers = procedure, answers
        self.answered, self.answering = 0, 0.0  # tasks, and their seconds

    def results(
        self, group: Group, seconds: float = math.inf, report: Report | None = None
    ) -> Iterator[Result]:
        """A result for each task, in order. Steps are left out where `seconds` would not do."""
        end, waiting = time.monotonic() + seconds, list(group.tasks)
        while waiting:
            try:
                for result in self._attempt(group.of(tuple(waiting)), end, report):
                    del waiting[0]
                    yield result
                return
            except (RuntimeError, MemoryError) as error:  # what torch raises
                cause = first_line(error) if str(error) else "out of memory"
                budget = self.procedure.settings.token_budget // 2
                can_shrink = "out of memory" in cause and 2 * budget > TYPICAL_TOKENS
                if self.procedure.runs_users_code and not can_shrink:
                    raise
            # Only here, outside the handler, has the traceback let go of the tensors.
            if can_shrink:
                self.procedure = self.procedure.but(token_budget=budget)
                warn(f"out of memory; going on with a token budget of {budget}")
            elif len(waiting) == 1:
                yield Result(task=waiting.pop(), error=cause)
            else:  # find the task that is to blame
                while waiting:
                    share = (end - time.monotonic()) / len(waiting)
                    yield from self.results(group.of([waiting.pop(0)]), share, report)

    def _attempt(self, group: Group, end: float, report: Report | None) -> Iterator[Result]:
        seconds = (end - time.monotonic()) / len(group.tasks)
        pace = Pace(report, seconds - self.answering / max(1, self.answered))
        if group.begun:
            fits = self.procedure.finish(self.model, list(group.begun.values()), pace)
        else:
            fit = self.procedure.begin if group.first_stage_only else self.procedure.fit
            fits = fit(self.model, group.tasks, pace)
        for task in group.tasks:
            yield self._result(task, next(fits))

    def _result(self, task: Task, fitted: Fitted) -> Result:
        try:
            fitted.check_finite()
        except RulevecError as error:
            return Result(task=task, error=str(error))
        start = time.monotonic()
        candidates = tuple(fitted.predict(pair.input) for pair in task.test if self.answers)
        self.answered += 1
        self.answering += time.monotonic() - start
        return Result(
            task=task,
            candidates=candidates,
            vectors=fitted.vectors.cpu().numpy(),
            path=waypoints(fitted.path),
            variants=tuple(fitted.variants),
            losses=fitted.losses,
            stages=fitted.stages,
            steps_left_out=fitted.steps_left_out,
        )
