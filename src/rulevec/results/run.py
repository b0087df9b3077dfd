"""A run: what was asked for, and a result for each task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.results import submission
from rulevec.results.embeddings import Embeddings, Neighbour, NeighboursByTask
from rulevec.results.stages import StageRecord
from rulevec.results.votes import Candidate
from rulevec.storage.folders import Behaviour
from rulevec.tasks.exposure import Exposure
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Task
from rulevec.tasks.variants import Variant

_WAYPOINTS = 9


def waypoints(path: NDArray[np.float32]) -> NDArray[np.float32]:
    """A few of the steps in which an embedding moved, mostly the early ones, which go farthest."""
    moved = path[np.r_[True, np.diff(path, axis=0).any(axis=1)]]
    steps = np.unique(((len(moved) - 1) * np.linspace(0, 1, _WAYPOINTS) ** 2).round().astype(int))
    kept: NDArray[np.float32] = moved[steps].round(4)
    return kept


def path_to_json(path: NDArray[np.float32] | None) -> list[list[float]] | None:
    return None if path is None else list(path.astype(float).round(4).tolist())


def path_from_json(data: dict[str, Any], width: int) -> NDArray[np.float32] | None:
    """Results of rulevec 0.1 have none."""
    return np.array(data["path"], np.float32).reshape(-1, width) if data.get("path") else None


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """All that is kept of one task. A task that failed has an `error` and nothing else."""

    task: Task
    error: str | None = None
    candidates: tuple[tuple[Candidate, ...], ...] = field(default=(), repr=False)
    """For each test input, every distinct answer, best first. Empty in a run that only embeds."""
    vectors: NDArray[np.float32] | None = field(default=None, repr=False)
    """(variant, depth, width). The task's embedding is `vectors[0, -1]`."""
    path: NDArray[np.float32] | None = field(default=None, repr=False)
    """(waypoint, width). A few places of the embedding, from its first value to its last."""
    variants: tuple[Variant, ...] = field(default=(), repr=False)
    losses: dict[str, list[float]] = field(default_factory=dict, repr=False)
    """The loss at each step, by the name of the stage."""
    stages: tuple[StageRecord, ...] = field(default=(), repr=False)
    steps_left_out: int = field(default=0, repr=False)
    """For lack of time. A later run does such a task again."""

    def attempts(self) -> list[Sequence[Grid | None]]:
        return [[candidate.grid for candidate in ranked] for ranked in self.candidates]

    def improves_on(self, old: "Result") -> bool:
        return bool(old.error) or (not self.error and self.steps_left_out < old.steps_left_out)

    def ranked(self) -> tuple[tuple[Candidate, ...], ...]:
        """`candidates`, with an empty entry for each test input even if none was answered."""
        return self.candidates or ((),) * len(self.task.test)


@dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    answers: bool
    """Whether the test inputs were answered (`solve`) or only embeddings fitted (`embed`)."""
    model: str
    backbone: str
    settings: dict[str, Any] = field(repr=False)
    centre: NDArray[np.float32] = field(repr=False)
    """The model's mean training embedding, from which similarities are measured."""
    results: dict[str, Result] = field(default_factory=dict, repr=False)
    exposure: Exposure = field(default=Exposure(), repr=False)
    """What the model was trained on."""
    custom: dict[str, str] = field(default_factory=dict, repr=False)
    """The user's own `start`, `stages`, `optimizer`, `loss` and `on_step`, where given."""
    shard: tuple[int, int] | None = field(default=None, repr=False)
    """Its number from 0 and the number of all, if it was started as a part of a job array."""
    behaviour: Behaviour = field(default_factory=dict, repr=False)
    asked: frozenset[str] = field(default=frozenset(), repr=False)
    """The ids that it was last given, with those of the other shards."""

    @property
    def embeddings(self) -> Embeddings:
        """Those of the tasks that did not fail."""
        rows = {id: r.vectors[0, -1] for id, r in self.results.items() if r.vectors is not None}
        return Embeddings(
            rows,
            np.array(list(rows.values()), np.float32).reshape(len(rows), len(self.centre)),
            backbone=self.backbone,
            method="custom" if "stages" in self.custom else self.settings["method"],
            centre=self.centre,
        )

    @public
    def neighbours(self, known: Embeddings, k: int = 5) -> dict[str, list[Neighbour]]:
        """Each task's `k` nearest in `known`; none for a task that failed."""
        fitted = self.embeddings
        found = (known.nearest(fitted[id], k) if id in fitted else [] for id in self.results)
        return NeighboursByTask(zip(self.results, found, strict=True))

    def submission(self) -> dict[str, list[dict[str, list[list[int]]]]]:
        """The attempts in Kaggle's format, with a placeholder where there is no answer."""
        self.check_answers()
        return {
            id: [submission.entry([c.grid for c in ranked]) for ranked in result.ranked()]
            for id, result in self.results.items()
        }

    def views(self, result: Result) -> int:
        """How many could have voted on each of its test inputs."""
        stages = len(result.stages) if self.settings["voters"] == "both" else 1
        return stages * len(result.variants) * int(self.settings["views"])

    def check_answers(self) -> None:
        if not self.answers:
            raise RulevecError("this run holds embeddings but no answers; make one with solve")

    def _repr_html_(self) -> str:
        from rulevec.pictures import notebook

        return notebook.run(self)
