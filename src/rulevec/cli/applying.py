"""The `apply` command."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

import rulevec
from rulevec.cli.flags import Device, Json, ModelSource, optional
from rulevec.cli.output import show, show_json
from rulevec.errors import RulevecError
from rulevec.pictures import screens
from rulevec.results.embeddings import Embeddings
from rulevec.tasks.sets import load_grids


@dataclass(frozen=True, kw_only=True)
class Apply:
    """Carry out a known rule, a fitted one or a mix of them on any grid."""

    rules: Annotated[
        tuple[str, ...],
        tyro.conf.Positional,
        tyro.conf.arg(metavar="RULE…", help="A task's id, or ID=WEIGHT for each part of a mix."),
    ]
    to: Annotated[
        str,
        tyro.conf.arg(
            metavar="GRID", help="A grid as JSON or a file of it; or TASKS, for their test inputs."
        ),
    ]
    among: Annotated[Path | None, optional("Look for the ids in this run first.", "RUN")] = None
    model: ModelSource = None
    views: Annotated[int, tyro.conf.arg(help="Placements that vote.")] = 8
    scale: Annotated[
        int | None, optional("Their largest scale; 0 for any. Default: 2, or the model's.")
    ] = None
    device: Device = "auto"
    json: Json = False

    def run(self) -> None:
        grids = load_grids(self.to)
        model = rulevec.load_model(self.model, device=self.device)
        known = model.embeddings
        if self.among:
            known = known.updated(rulevec.load_run(self.among).embeddings)
        rule = known.mix(_weights(self.rules, known))
        answers = [rulevec.apply(model, rule, g, views=self.views, scale=self.scale) for g in grids]
        if self.json:
            show_json([[candidate.to_json() for candidate in ranked] for ranked in answers])
        else:
            for grid, ranked in zip(grids, answers, strict=True):
                show(screens.answers_gallery("input", rulevec.Pair(grid), ranked, self.views))


def _weights(rules: tuple[str, ...], known: Embeddings) -> dict[str, float]:
    """Parts without a weight share 1 evenly."""
    plain = Counter(rule for rule in rules if rule in known or "=" not in rule)
    weights = {id: count / plain.total() for id, count in plain.items()}
    for rule in rules:
        if rule not in plain:
            id, _, text = rule.rpartition("=")
            try:
                weights[id] = weights.get(id, 0.0) + float(text)
            except ValueError as error:
                raise RulevecError(f"{rule!r}: a weight is a number, written like -0.5") from error
    return weights
