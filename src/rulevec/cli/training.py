"""The `pretrain` and `finetune` commands."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro

import rulevec
from rulevec.cli.flags import (
    Device,
    ExtraPairs,
    FinetuningFlags,
    Json,
    ModelSource,
    RecipeFlags,
    given,
    optional,
)
from rulevec.cli.output import progress_bar, show, show_json
from rulevec.config.recipes import RecipeName
from rulevec.errors import counted
from rulevec.pictures.screens import text_table
from rulevec.pictures.terminal import plain

Minutes = Annotated[float | None, optional("Stop after this long; the same command goes on.")]
Replace = Annotated[bool, optional("Begin again, if DIR holds other or finished work.")]


@dataclass(frozen=True, kw_only=True)
class Pretrain:
    """Train a backbone and an embedding for each of your tasks."""

    preset: Annotated[
        RecipeName,
        tyro.conf.Positional,
        tyro.conf.arg(help="VARC's recipe, the bundled model's, or one for a CPU."),
    ]
    data: Annotated[tuple[str, ...], tyro.conf.arg(metavar="TASKS…", help="Sets, merged by id.")]
    out: Annotated[Path, tyro.conf.arg(metavar="DIR", help="The model folder to make or resume.")]
    repeats: Annotated[tuple[int, ...], optional("How often each set's pairs count.", "N…")] = ()
    model: Annotated[str | None, optional("Start from this model, or 'default'.", "M")] = None
    minutes: Minutes = None
    finish: Annotated[bool, optional("Shorten the schedule so that it ends by --minutes.")] = False
    tensorboard: Annotated[bool, optional("Also log to DIR/tensorboard.")] = False
    extra_pairs: ExtraPairs = False
    replace: Replace = False
    device: Device = "auto"
    json: Json = False
    recipe: RecipeFlags = field(default_factory=RecipeFlags)

    def run(self) -> None:
        began = time.monotonic()
        sets = [rulevec.load_tasks(source, extra_pairs=self.extra_pairs) for source in self.data]
        start = None
        if self.model is not None:
            start = rulevec.load_model(
                None if self.model == "default" else self.model, device="cpu"
            )
        with _training("pre-training") as (report, last):
            rulevec.pretrain(
                self.preset,
                sets,
                out=self.out,
                repeats=self.repeats,
                start=start,
                minutes=_left_of(self.minutes, began),
                finish=self.finish,
                replace=self.replace,
                device=self.device,
                tensorboard=self.tensorboard,
                progress=report,
                **given(self.recipe),
            )
        if not last:  # under torchrun, only the first rank reports
            return
        if self.json:
            show_json({"model": os.fspath(self.out), **last})
        else:
            show(plain(_ending(last, self.out)))


@dataclass(frozen=True, kw_only=True)
class Finetune:
    """Teach a model the rules of your tasks, and keep those that it knows."""

    data: Annotated[str, tyro.conf.arg(metavar="TASKS", help="One task for each new rule.")]
    out: Annotated[Path, tyro.conf.arg(metavar="DIR", help="The model folder to make or resume.")]
    model: ModelSource = None
    old: Annotated[
        tuple[str, ...], optional("The tasks of its known rules. Default: arc1/train.", "TASKS…")
    ] = ()
    minutes: Minutes = None
    extra_pairs: ExtraPairs = False
    replace: Replace = False
    device: Device = "auto"
    json: Json = False
    recipe: FinetuningFlags = field(default_factory=FinetuningFlags)

    def run(self) -> None:
        began = time.monotonic()
        data, *old = (
            rulevec.load_tasks(source, extra_pairs=self.extra_pairs)
            for source in (self.data, *self.old)
        )
        with ExitStack() as first_bar, _training("fine-tuning") as (report, last):

            def train(done: int, steps: int, metrics: dict[str, Any]) -> None:
                first_bar.close()
                report(done, steps, metrics)

            tuned = rulevec.finetune(
                rulevec.load_model(self.model, device=self.device),
                data,
                out=self.out,
                old=old or None,
                minutes=_left_of(self.minutes, began),
                replace=self.replace,
                progress=train,
                embed_progress=first_bar.enter_context(progress_bar("embedding")),
                **given(self.recipe),
            )
        if self.json:
            before, after = (
                {kind: asdict(figures) for kind, figures in each.items()}
                for each in (tuned.before, tuned.after)
            )
            show_json({"model": os.fspath(self.out), **last, "before": before, "after": after})
            return
        rows = []
        for kind, old_figures in tuned.before.items():
            new = tuned.after[kind]
            accuracy = f"{kind} rules: held-out accuracy", counted(new.pairs, "pair")
            retrieval = f"{kind} rules: self-retrieval", counted(new.rules, "rule")
            rows.append([*accuracy, _percent(old_figures.accuracy), _percent(new.accuracy)])
            rows.append([*retrieval, _percent(old_figures.retrieval), _percent(new.retrieval)])
        show(text_table(("", "on", "before", "after"), rows), plain(_ending(last, self.out)))


def _left_of(minutes: float | None, began: float) -> float | None:
    """Reading the tasks and the model counts too."""
    if minutes is None or not minutes > 0:
        return minutes
    return max(minutes - (time.monotonic() - began) / 60, 1e-12)


@contextmanager
def _training(label: str) -> Iterator[tuple[Callable[..., None], dict[str, Any]]]:
    """A progress function, and the latest metrics that it was told."""
    last: dict[str, Any] = {}
    with progress_bar(label, "steps") as bar:

        def report(done: int, steps: int, metrics: dict[str, Any]) -> None:
            last.update(metrics, steps=steps)
            bar(done, steps, _figures(metrics))

        yield report, last


def _ending(last: dict[str, Any], out: Path) -> str:
    more = "" if last["step"] == last["steps"] else " The same command goes on."
    state = f"Step {last['step']} of {last['steps']}: {_figures(last)}."
    return f"{state} Use it with --model {out}.{more}"


def _percent(value: float | None) -> str:
    return "none" if value is None else f"{value:.1f}%"


def _figures(metrics: dict[str, Any]) -> str:
    if metrics.get("held_out_loss") is None:
        return f"loss {metrics['loss']:.3f}, no held-out pairs" if metrics else ""
    return "held-out loss {held_out_loss:.3f}, accuracy {held_out_accuracy:.0f}%".format(**metrics)
