"""Checks on what a user brings: tasks must fit the canvas, and their own parts must be usable."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rulevec.arguments import Callback, expect
from rulevec.errors import ArgumentError, RulevecError, counted, some, warn
from rulevec.model.canvas import check_fits, longest_side
from rulevec.model.model import Chain, Model
from rulevec.tasks.task import Demonstrations, Task
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Stage


def check_task(task: Task, model: Model, *, answers: bool) -> None:
    canvas = model.canvas
    if not Demonstrations.of(task, longest_side(canvas)).pairs:
        for part, grid in zip(("input", "output"), Demonstrations.of(task).pairs[0], strict=True):
            check_fits(grid, f"train[0].{part}", canvas)
    if not answers:
        return
    if not task.test:
        raise RulevecError("no test inputs, so nothing to answer; embed and similar need none")
    for index, pair in enumerate(task.test):
        check_fits(pair.input, f"test[{index}].input", canvas)


def warn_of_large_pairs(tasks: Sequence[Task], model: Model) -> None:
    """Warn of demonstrations that are left out. `check_task` refuses a task that has no others."""
    limit = longest_side(model.canvas)
    kept = {task: len(Demonstrations.of(task, limit).pairs) for task in tasks}
    lost = {t.id: len(t.train) - count for t, count in kept.items() if 0 < count < len(t.train)}
    if lost:
        count = counted(sum(lost.values()), "demonstration")
        warn(f"left out {count} larger than this model's {limit}×{limit}, of {some(list(lost))}")


def users_parts(model: Model, options: dict[str, Any]) -> tuple[dict[str, Any], tuple[Stage, ...]]:
    """Take the user's own parts out of `options`: keywords of `Loop`, and the stages."""
    own: dict[str, Any] = {}
    for name in ("on_step", "optimizer", "loss", "rank"):
        if (function := options.pop(name, None)) is not None:
            expect(name, function, Callable)
            own[name] = Callback(function)
    if not isinstance(options.get("start"), str):
        expect("start", start := options.pop("start", None), Chain | str | None)
        if start is not None:
            own["start"] = model.as_chain(start, "start").numpy(force=True).copy()
            if len(own["start"]) > 1 and options.setdefault("depth", 2) != 2:
                raise RulevecError("start is a chain of two, so depth must be 2")
    expect("stages", stages := options.pop("stages", None), Iterable | None)
    return own, () if stages is None else _checked(tuple(stages))


def _checked(stages: tuple[Any, ...]) -> tuple[Stage, ...]:
    if not stages:
        raise RulevecError("stages must hold at least one stage")
    for stage in stages:
        if not isinstance(stage, Stage) or isinstance(stage, type):
            raise ArgumentError(
                f"stages must hold objects with a method run(fits, loop), such as "
                f"rulevec.EmbeddingStage(), not {stage!r:.40}"
            )
    return stages


def one_for_each(fits: Iterator[Fitted], count: int) -> Iterator[Fitted]:
    for number in range(count):
        fit = next(fits, None)
        if not isinstance(fit, Fitted) or fit.number != number:
            raise RulevecError("stages must yield one Fitted for each that they get, in order")
        yield fit
