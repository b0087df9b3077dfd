"""The `pretrain` and `finetune` commands."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import rulevec
from rulevec.cli.flags import (
    Backbone,
    Device,
    ExtraPairs,
    FinetuningFlags,
    Json,
    ModelSource,
    Positional,
    RecipeFlags,
    flag,
    given,
    load_model,
    own_backbone,
)
from rulevec.cli.output import progress_bar, show, show_json
from rulevec.display import Table
from rulevec.errors import counted
from rulevec.pretraining.recipes import RecipeName


def is_family(source: str) -> bool:
    return source == "family" and not os.path.exists(source)


@dataclass(frozen=True, kw_only=True)
class _Training:
    out: Annotated[Path, flag("The model folder to make or resume.", "DIR")]
    minutes: Annotated[float | None, flag("Stop after this long; the same command goes on.")] = None
    replace: Annotated[bool, flag("Begin again, if DIR holds other or finished work.")] = False
    extra_pairs: ExtraPairs = False
    device: Device = "auto"
    json: Json = False

    def load(self, sources: Iterable[str]) -> list[Any]:
        """A task set for each source. The word `family` stands for the elementary rules."""
        load = partial(rulevec.load_tasks, extra_pairs=self.extra_pairs)
        return [rulevec.Family() if is_family(source) else load(source) for source in sources]

    def options(self, recipe: object, began: float) -> dict[str, Any]:
        """The minutes that reading the tasks and the model took count too."""
        minutes = self.minutes
        if minutes is not None and minutes > 0:
            minutes = max(minutes - (time.monotonic() - began) / 60, 1e-12)
        return {"out": self.out, "replace": self.replace, "minutes": minutes} | given(recipe)

    def show(self, last: dict[str, Any], figures: dict[str, Any], *tables: Table) -> None:
        if self.json:
            show_json({"model": os.fspath(self.out), **last, **figures})
            return
        more = "" if last["step"] == last["steps"] else " The same command goes on."
        state = f"Step {last['step']} of {last['steps']}: {_figures(last)}."
        show(*tables, f"{state} Use it with --model {self.out}.{more}")


@dataclass(frozen=True, kw_only=True)
class Pretrain(_Training):
    """Train a backbone, and an embedding for each of your tasks."""

    preset: Annotated[Positional[RecipeName], flag("VARC's recipe, ours, or one for a CPU.")]
    data: Annotated[tuple[str, ...], flag("Sets, merged by id, and perhaps 'family'.", "TASKS…")]
    repeats: Annotated[tuple[int, ...], flag("How often each set's pairs count.", "N…")] = ()
    model: Annotated[str | None, flag("Start from this model, or 'default'.", "M")] = None
    backbone: Backbone = None
    finish: Annotated[bool, flag("Shorten the schedule so that it ends by --minutes.")] = False
    tensorboard: Annotated[bool, flag("Also log to DIR/tensorboard.")] = False
    recipe: RecipeFlags = field(default_factory=RecipeFlags)

    def run(self) -> None:
        began, sets = time.monotonic(), self.load(self.data)
        start = None if self.model is None else load_model(self.model, self.backbone, "cpu")
        own = {name: getattr(self, name) for name in ("repeats", "finish", "device", "tensorboard")}
        if start is None:
            own["backbone"] = own_backbone(self.backbone, given(self.recipe).get("seed", 0))
        with _reporting("pre-training") as (report, last):
            options = own | self.options(self.recipe, began)
            rulevec.pretrain(self.preset, sets, start=start, progress=report, **options)
        if last:  # under torchrun, only the first rank reports
            self.show(last, {})


@dataclass(frozen=True, kw_only=True)
class Finetune(_Training):
    """Teach a model the rules of your tasks, and keep those that it knows."""

    data: Annotated[str, flag("One task for each new rule, or 'family'.", "TASKS")]
    model: ModelSource = None
    backbone: Backbone = None
    old: Annotated[tuple[str, ...], flag("Its known rules. Default: ARC's own.", "TASKS…")] = ()
    recipe: FinetuningFlags = field(default_factory=FinetuningFlags)

    def run(self) -> None:
        began, (data, *old) = time.monotonic(), self.load([self.data, *self.old])
        model = load_model(self.model, self.backbone, self.device, self.out)
        with ExitStack() as first_bar, _reporting("fine-tuning") as (report, last):

            def train(done: int, steps: int, metrics: dict[str, Any]) -> None:
                first_bar.close()
                report(done, steps, metrics)

            options = self.options(self.recipe, began)
            options["embed_progress"] = first_bar.enter_context(progress_bar("embedding"))
            tuned = rulevec.finetune(model, data, old=old or None, progress=train, **options)
        rows, figures = [], dict[str, Any](before={}, after={})
        for kind, was in tuned.before.items():
            now = tuned.after[kind]
            figures["before"][kind], figures["after"][kind] = asdict(was), asdict(now)
            accuracy = f"{kind} rules: held-out accuracy", counted(now.pairs, "pair")
            retrieval = f"{kind} rules: self-retrieval", counted(now.rules, "rule")
            rows.append([*accuracy, _percent(was.accuracy), _percent(now.accuracy)])
            rows.append([*retrieval, _percent(was.retrieval), _percent(now.retrieval)])
        self.show(last, figures, Table(("", "on", "before", "after"), rows))


@contextmanager
def _reporting(label: str) -> Iterator[tuple[Callable[..., None], dict[str, Any]]]:
    """A progress function, and the latest metrics that it was told."""
    last: dict[str, Any] = {}
    with progress_bar(label, "steps") as bar:

        def report(done: int, steps: int, metrics: dict[str, Any]) -> None:
            last.update(metrics, steps=steps)
            bar(done, steps, _figures(metrics))

        yield report, last


def _percent(value: float | None) -> str:
    return "none" if value is None else f"{value:.1f}%"


def _figures(metrics: dict[str, Any]) -> str:
    if metrics.get("held_out_loss") is None:
        return f"loss {metrics['loss']:.3f}, no held-out pairs" if metrics else ""
    text = "held-out loss {held_out_loss:.3f}, accuracy {held_out_accuracy:.0f}%"
    text += ", on the family {family_accuracy:.0f}%" if "family_accuracy" in metrics else ""
    return text.format(**metrics)
