"""What is kept of each task, and the run that holds the results of `solve` or `embed`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import starmap, zip_longest
from typing import Any

import numpy as np

from rulevec.arguments import public
from rulevec.display import PICTURED, Heading, Part, Table, Text
from rulevec.display.notebook import Displayed
from rulevec.errors import RulevecError
from rulevec.model.embeddings import Embeddings, Vectors
from rulevec.model.neighbours import Neighbours, NeighboursByTask
from rulevec.model.tables import Rows, as_table
from rulevec.storage.folders import Behaviour
from rulevec.storage.formats import Content
from rulevec.tasks.exposure import Exposure
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Task
from rulevec.tasks.variants import Variant
from rulevec.ttt.confidence import StageRecord, count_views
from rulevec.ttt.display import attempts_gallery
from rulevec.ttt.votes import Candidate

Attempts = Sequence[Grid | None]
"""One test input's, best first. None is an attempt that was not made, or is no grid."""
Entries = list[dict[str, list[list[int]]]]
"""One task's part of Kaggle's `submission.json`."""

_WAYPOINTS = 9

# Kaggle rejects a file with an attempt missing. This is the grid of its own sample file.
_PLACEHOLDER = Grid([[0, 0], [0, 0]])

_OUTCOMES = {
    True: Text("solved", "green"),
    False: Text("not solved", "red"),
    None: Text("not scored (no answers)", "dim"),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """All that is kept of one task. A task that failed has an `error` and nothing else."""

    task: Task
    error: str | None = None
    candidates: tuple[tuple[Candidate, ...], ...] = field(default=(), repr=False)
    """For each test input, every distinct answer, best first. Empty in a run that only embeds."""
    vectors: Vectors | None = field(default=None, repr=False)
    """(variant, depth, width). The task's embedding is `vectors[0, -1]`."""
    path: Vectors | None = field(default=None, repr=False)
    """(waypoint, width). A few places of the embedding, from its first value to its last."""
    profile: Vectors | None = field(default=None, repr=False)
    """The backbone's mean hidden state under the embedding, by which `similar` compares rules."""
    variants: tuple[Variant, ...] = field(default=(), repr=False)
    losses: dict[str, list[float]] = field(default_factory=dict, repr=False)
    """The loss at each step, by the name of the stage."""
    stages: tuple[StageRecord, ...] = field(default=(), repr=False)
    steps_left_out: int = field(default=0, repr=False)
    """For lack of time. A later run does such a task again."""

    def attempts(self) -> list[Sequence[Grid | None]]:
        return [[candidate.grid for candidate in ranked] for ranked in self.candidates]

    def improves_on(self, old: "Result") -> bool:
        """A fit that got further may have left out more, of a stage that `old` never came to."""
        if old.error or self.error or not old.steps_left_out:
            return bool(old.error)
        taken, before = (sum(map(len, each.losses.values())) for each in (self, old))
        return not self.steps_left_out or taken > before

    def ranked(self) -> tuple[tuple[Candidate, ...], ...]:
        """`candidates`, with an empty entry for each test input even if none was answered."""
        return self.candidates or ((),) * len(self.task.test)

    @property
    def solved(self) -> bool | None:
        """Whether two attempts get every test input right; None if the answers are unknown."""
        return all(marks(self.task, self.attempts(), 2)) if self.task.has_answers else None

    def outcome(self) -> Text:
        return Text(f"failed: {self.error}", "red") if self.error else _OUTCOMES[self.solved]

    def to_json(self) -> Content:
        return {
            "id": self.task.id,
            "task": self.task.to_json(),
            "error": self.error,
            "candidates": [[c.to_json() for c in ranked] for ranked in self.candidates],
            "variants": [asdict(variant) for variant in self.variants],
            "vectors": None if self.vectors is None else self.vectors.tolist(),
            "path": _rounded(self.path),
            "profile": _rounded(self.profile),
            "losses": self.losses,
            "stages": [asdict(stage) for stage in self.stages],
            "steps_left_out": self.steps_left_out,
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class Run(Displayed):
    answers: bool
    """Whether the test inputs were answered (`solve`) or only embeddings fitted (`embed`)."""
    model: str
    backbone: str
    settings: dict[str, Any] = field(repr=False)
    centre: Vectors = field(repr=False)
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
        rows = {id: r.vectors[0] for id, r in self.results.items() if r.vectors is not None}
        none = Embeddings([], self.centre[None][:0], backbone=self.backbone, centre=self.centre)
        table = none.alike(rows, "custom" if "stages" in self.custom else self.settings["method"])
        table.tasks = {id: result.task for id, result in self.results.items()}
        return table

    @public
    def neighbours(self, known: Rows, k: int = 5) -> NeighboursByTask:
        """Each task's `k` nearest embeddings in `known`, by cosine; none for a task that failed."""
        fitted, known = self.embeddings, as_table(known, "known")
        found = (
            known.nearest(fitted[id], k) if id in fitted else Neighbours() for id in self.results
        )
        return NeighboursByTask(zip(self.results, found, strict=True))

    def submission(self) -> dict[str, Entries]:
        """The attempts in Kaggle's format, with a placeholder where there is no answer."""
        self.check_answers()
        return {
            id: [entry([c.grid for c in ranked]) for ranked in result.ranked()]
            for id, result in self.results.items()
        }

    def views(self, result: Result) -> int:
        """How many could have voted on each of its test inputs."""
        stages = result.stages if self.settings["voters"] == "both" else result.stages[-1:]
        return count_views(stages, len(result.variants) * int(self.settings["views"]))

    def check_answers(self) -> None:
        if not self.answers:
            raise RulevecError("this run holds embeddings but no answers; make one with solve")

    def display(self) -> Iterator[Part]:
        method = self.custom.get("stages", self.settings["method"])
        yield Heading(f"A run by {method}, with the model {self.model}")
        if self.answers and len(self.results) <= PICTURED:
            for result in self.results.values():
                yield from self.attempts_display(result)
            return
        outcomes = [r.solved for r in self.results.values() if r.solved is not None]
        if outcomes and self.answers:
            yield f"Solved {sum(outcomes)} of {len(outcomes)}."
        yield self.table(NeighboursByTask())

    def attempts_display(self, result: Result) -> Iterator[Part]:
        yield Heading(result.task.id, result.outcome())
        for n, (pair, ranked) in enumerate(zip(result.task.test, result.candidates, strict=False)):
            yield attempts_gallery(f"test {n}", pair, ranked, self.views(result))

    def table(self, nearest: NeighboursByTask) -> Table:
        def row(id: str, result: Result) -> list[str | Text]:
            two = [ranked[:2] for ranked in result.candidates]
            votes = ", ".join("+".join(str(c.votes) for c in each) or "0" for each in two)
            sure = ", ".join(f"{each[0].confidence or 0:.2f}" if each else "0" for each in two)
            outcome = result.outcome() if self.answers or result.error else "embedded"
            return [id, outcome, votes, sure, Neighbours(nearest.get(id, [])[:1]).in_a_line()]

        headings = ("task", "result", "votes", "confidence", "nearest rule" if nearest else "")
        return Table(headings, list(starmap(row, self.results.items())))


def _rounded(values: Vectors | None) -> Any:
    return None if values is None else values.astype(float).round(4).tolist()


def waypoints(path: Vectors) -> Vectors:
    """A few of the steps in which an embedding moved, mostly the early ones, which go farthest."""
    moved = path[np.r_[True, np.diff(path, axis=0).any(axis=1)]]
    steps = np.unique(((len(moved) - 1) * np.linspace(0, 1, _WAYPOINTS) ** 2).round().astype(int))
    kept: Vectors = moved[steps].round(4)
    return kept


def marks(task: Task, attempts: Sequence[Attempts], k: int) -> list[bool]:
    """Whether one of `k` attempts is right, for each test input."""
    pairs = zip_longest((pair.output for pair in task.test), attempts)
    return [answer in (tried or ())[:k] for answer, tried in pairs]


def entry(ranked: Sequence[Grid]) -> dict[str, list[list[int]]]:
    """The two best grids; the best twice if there is only one."""
    best = list(ranked[:2] or [_PLACEHOLDER])
    return {"attempt_1": best[0].tolist(), "attempt_2": best[-1].tolist()}
