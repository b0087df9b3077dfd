"""The `pretrain` command."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro

import rulevec
from rulevec.cli.flags import Device, ExtraPairs, Json, RecipeFlags, given, optional
from rulevec.cli.output import progress_bar, show, show_json
from rulevec.config.recipes import RecipeName
from rulevec.pictures.terminal import plain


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
    minutes: Annotated[
        float | None, optional("Stop after this long; the same command goes on.")
    ] = None
    tensorboard: Annotated[bool, optional("Also log to DIR/tensorboard.")] = False
    extra_pairs: ExtraPairs = False
    replace: Annotated[bool, optional("Begin again, in place of the work that DIR holds.")] = False
    device: Device = "auto"
    json: Json = False
    recipe: RecipeFlags = field(default_factory=RecipeFlags)

    def run(self) -> None:
        sets = [rulevec.load_tasks(source, extra_pairs=self.extra_pairs) for source in self.data]
        start = None
        if self.model is not None:
            start = rulevec.load_model(
                None if self.model == "default" else self.model, device="cpu"
            )
        last: dict[str, Any] = {}
        with progress_bar("pre-training", "steps") as bar:

            def report(done: int, steps: int, metrics: dict[str, Any]) -> None:
                last.update(metrics, steps=steps)
                bar(done, steps, _figures(metrics))

            rulevec.pretrain(
                self.preset,
                sets,
                out=self.out,
                repeats=self.repeats,
                start=start,
                minutes=self.minutes,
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
            more = "" if last["step"] == last["steps"] else " The same command goes on."
            state = f"Step {last['step']} of {last['steps']}: {_figures(last)}."
            show(plain(f"{state} Use it with --model {self.out}.{more}"))


def _figures(metrics: dict[str, Any]) -> str:
    if metrics.get("held_out_loss") is None:
        return f"loss {metrics['loss']:.3f}, no held-out pairs" if metrics else ""
    return "held-out loss {held_out_loss:.3f}, accuracy {held_out_accuracy:.0f}%".format(**metrics)
