"""One process's part of a run: a group of tasks in, their results out, whatever goes wrong."""

import copy
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from rulevec.config.settings import Settings
from rulevec.errors import RulevecError, RulevecWarning
from rulevec.model.model import Model
from rulevec.results.run import Result
from rulevec.tasks.task import Demonstrations, Task
from rulevec.ttt.adaptation import adapt_all
from rulevec.ttt.fitted import Fitted

Report = Callable[[float], None]
"""Told of work done, in fractions of a task."""

_TYPICAL_TOKENS = 128  # of one sample
_WORTH_COMPILING = 20  # tasks


def group_size(settings: Settings) -> int:
    """Just enough tasks to fill a pass, so that an interruption costs little."""
    if settings.dropout:  # a pass has one stream of dropout masks, so tasks cannot share it
        return 1
    samples = settings.variants * settings.starts * settings.embed_batch
    return max(1, settings.token_budget // (samples * _TYPICAL_TOKENS))


class Fitter:
    """It remembers the token budget that fitted in memory, and how long answering takes."""

    def __init__(self, model: Model, settings: Settings, *, answers: bool, tasks: int) -> None:
        if model.device.type == "cuda" and tasks >= _WORTH_COMPILING:
            model = replace(model, backbone=copy.deepcopy(model.backbone))
            model.backbone.compile_blocks()
        self.model, self.settings, self.answers = model, settings, answers
        self.answered, self.answering = 0, 0.0  # tasks, and their seconds

    def results(
        self, group: Sequence[Task], seconds: float = math.inf, report: Report = lambda _: None
    ) -> Iterator[Result]:
        """A result for each task, in order. Steps are left out where `seconds` would not do."""
        end, waiting = time.monotonic() + seconds, list(group)
        while waiting:
            try:
                for result in self._attempt(tuple(waiting), end, report):
                    del waiting[0]
                    yield result
                return
            except (RuntimeError, MemoryError) as error:  # what torch raises
                cause = next(iter(str(error).splitlines()), "out of memory")
            # Only here, outside the handler, has the traceback let go of the tensors.
            if "out of memory" in cause and self.settings.token_budget > _TYPICAL_TOKENS:
                budget = self.settings.token_budget // 2
                self.settings = replace(self.settings, token_budget=budget)
                message = f"out of memory; going on with a token budget of {budget}"
                warnings.warn(message, RulevecWarning, stacklevel=2)
            elif len(waiting) == 1:
                yield Result(task=waiting.pop(), error=cause)
            else:  # find the task that is to blame
                while waiting:
                    yield from self.results([waiting.pop(0)], end - time.monotonic(), report)

    def _attempt(self, group: Sequence[Task], end: float, report: Report) -> Iterator[Result]:
        start, done = time.monotonic(), 0.0
        each = (end - start) / len(group) - self.answering / max(1, self.answered)

        def advance(share: float) -> bool:
            nonlocal done
            done += share
            report(share)
            return time.monotonic() - start > done * each

        shown = list(map(Demonstrations.of, group))
        inputs = [[pair.input for pair in task.test] for task in group]
        fits = adapt_all(self.model, shown, self.settings, advance, inputs)
        for task in group:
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
            variants=tuple(fitted.variants),
            losses=fitted.losses,
        )
