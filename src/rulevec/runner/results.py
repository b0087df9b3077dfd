"""What is kept of each task, and the run that holds the results of `solve` or `embed`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rulevec.arguments import public
from rulevec.display import PICTURED, Heading, Part, Table, Text
from rulevec.display.notebook import Displayed
from rulevec.errors import RulevecError, some
from rulevec.model.embeddings import Embeddings, Vectors
from rulevec.model.neighbours import Neighbours, NeighboursByTask
from rulevec.model.tables import Rows, as_table
from rulevec.storage import upgrade
from rulevec.storage.codec import decode, encode
from rulevec.storage.formats import Content
from rulevec.tasks.exposure import Exposure
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Task
from rulevec.tasks.variants import Variant
from rulevec.ttt.display import attempts_gallery
from rulevec.ttt.records import StageRecord, count_views
from rulevec.ttt.votes import Candidate, Rank, View, ranked_by, tally

if TYPE_CHECKING:
    from rulevec.ttt.fitted import Fitted

Attempts = Sequence[Grid | None]
"""The attempts at one test input, best first. None stands for a missing or invalid one."""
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
    tallies: tuple[dict[str, tuple[Candidate, ...]], ...] = field(default=(), repr=False)
    """For each test input, the tally of each stage's own views, by the name of the stage."""
    vectors: Vectors | None = field(default=None, repr=False)
    """(variant, depth, width). The task's embedding is `vectors[0, -1]`."""
    path: Vectors | None = field(default=None, repr=False)
    """(waypoint, width). The embedding at a few of its steps, from the first to the last."""
    variants: tuple[Variant, ...] = field(default=(), repr=False)
    losses: dict[str, list[float]] = field(default_factory=dict, repr=False)
    """The loss at each step, by the name of the stage."""
    stages: tuple[StageRecord, ...] = field(default=(), repr=False)
    steps_left_out: int = field(default=0, repr=False)
    """The steps that a time limit cut. Resuming the run fits such a task again."""

    @classmethod
    def of(cls, task: Task, fit: "Fitted", *, answers: bool) -> "Result":
        """Keep what a run stores of a fit. With `answers`, that includes the test inputs' votes."""
        inputs = [pair.input for pair in task.test] if answers else []
        return cls(
            task=task,
            candidates=tuple(map(fit.predict, inputs)),
            tallies=tuple(
                {s.name: tally(v for v in views if v.stage == s.name) for s in fit.stages}
                for views in map(fit.views, inputs)
            ),
            vectors=fit.vectors.numpy(force=True),
            path=waypoints(fit.path),
            variants=tuple(fit.variants),
            losses=fit.losses,
            stages=fit.stages,
        )

    @public
    def views(self, index: int) -> tuple[View, ...]:
        """Rebuild the views of a test input. Equal ones of a stage share their log-probability."""
        return tuple(
            View(each.grid, each.log_probability, stage)
            for stage, candidates in self.tallies[index].items()
            for each in candidates
            for _ in range(each.votes)
        )

    def attempts(self) -> list[Sequence[Grid | None]]:
        return [[candidate.grid for candidate in ranked] for ranked in self.candidates]

    def improves_on(self, old: "Result") -> bool:
        """Compare the steps taken, since a fit that reached a later stage may have cut more."""
        if old.error or self.error or not old.steps_left_out:
            return bool(old.error)
        taken, before = (sum(map(len, each.losses.values())) for each in (self, old))
        return not self.steps_left_out or taken > before

    def ranked(self) -> tuple[tuple[Candidate, ...], ...]:
        """Return `candidates`, with an empty entry for each test input if none was answered."""
        return self.candidates or ((),) * len(self.task.test)

    @property
    def solved(self) -> bool | None:
        """Whether two attempts get every test input right; None if the answers are unknown."""
        return all(marks(self.task, self.attempts(), 2)) if self.task.has_answers else None

    def outcome(self) -> Text:
        return Text(f"failed: {self.error}", "red") if self.error else _OUTCOMES[self.solved]

    def to_json(self) -> Content:
        path = None if self.path is None else self.path.astype(float).round(4)  # fewer digits
        return dict(encode({"id": self.task.id, **vars(self), "path": path}))

    @classmethod
    def from_json(cls, task: Task, data: Content) -> Self:
        found: Self = decode(cls, data | {"task": task})
        return found


@dataclass(frozen=True, kw_only=True, eq=False)
class Run(Displayed):
    answers: bool
    """Whether the test inputs were answered (`solve`) or only embeddings fitted (`embed`)."""
    model: str
    backbone: str
    settings: dict[str, Any] = field(repr=False)
    centre: Vectors = field(repr=False)
    """The model's mean training embedding, from which similarities are measured."""
    calibrated: bool = field(default=False, repr=False)
    """Whether the confidences are chances. Otherwise they only order the answers."""
    results: dict[str, Result] = field(default_factory=dict, repr=False)
    exposure: Exposure = field(default=Exposure(), repr=False)
    """What the model was trained on."""
    custom: dict[str, str] = field(default_factory=dict, repr=False)
    """The user's own `start`, `stages`, `optimizer`, `loss`, `rank` and `on_step`, where given."""
    asked: frozenset[str] = field(default=frozenset(), repr=False)
    """The ids that it was last given, with those of the other shards."""

    @property
    def embeddings(self) -> Embeddings:
        """The embeddings of the tasks that did not fail."""
        rows = {id: r.vectors[0] for id, r in self.results.items() if r.vectors is not None}
        none = Embeddings([], self.centre[None][:0], backbone=self.backbone, centre=self.centre)
        table = none.alike(rows, "custom" if "stages" in self.custom else self.settings["method"])
        table.tasks = {id: result.task for id, result in self.results.items()}
        return table

    @public
    def neighbours(self, known: Rows, k: int = 5) -> NeighboursByTask:
        """Find each task's `k` nearest embeddings in `known` by cosine. A failed task has none."""
        fitted, known = self.embeddings, as_table(known, "known")
        found = (
            known.nearest(fitted[id], k) if id in fitted else Neighbours() for id in self.results
        )
        return NeighboursByTask(zip(self.results, found, strict=True))

    @public
    def ranked(self, rank: Rank = tally, *, stage: str | None = None) -> "Run":
        """Rank the stored views anew, without a fit. The candidates then have no confidence.

        With `stage`, the views of later stages are left out, as if each fit had ended there.
        """
        self.check_answers()
        fitted = [result for result in self.results.values() if not result.error]
        if older := [result.task.id for result in fitted if not result.tallies]:
            raise RulevecError(
                f"this run lacks the votes of each stage for {some(older)}, as rulevec 0.3 did "
                "not keep them; solve the tasks again in a new folder"
            )
        orders = [[each.name for each in result.stages] for result in fitted]
        names = list(dict.fromkeys(name for order in orders for name in order))
        if stage is not None and stage not in names:
            raise RulevecError(f"stage must be one of this run's: {some(names, 9)}; not {stage!r}")
        later = {n for order in orders if stage in order for n in order[order.index(stage) + 1 :]}

        def ranked(result: Result) -> Result:
            stages = tuple(each for each in result.stages if each.name not in later)
            voters = {each.name for each in self._voters(stages)}
            views = map(result.views, range(len(result.tallies)))
            found = (ranked_by(rank, [v for v in each if v.stage in voters]) for each in views)
            return replace(result, candidates=tuple(found), stages=stages)

        return replace(self, results={id: ranked(each) for id, each in self.results.items()})

    def read_result(self, task: Task, stored: Content) -> Result:
        data = upgrade.result(stored, self.settings)
        shape = (len(data["variants"]), self.settings["depth"], len(self.centre))
        return Result.from_json(task, data | {"vectors": np.reshape(data["vectors"], shape)})

    def check_resumable(self, folder: Path) -> None:
        """Refuse to add results to an older run that was fitted or ranked in another way."""
        settings = dict(self.settings)
        for result in self.results.values():
            for votes in ([c.votes for c in ranked] for ranked in result.candidates):
                if not result.tallies and (0 in votes or votes != sorted(votes, reverse=True)):
                    settings.setdefault("ranking", "that gave attempts to other known rules")
        upgrade.check_resumable(folder, settings, answers=self.answers)

    def submission(self) -> dict[str, Entries]:
        """List the attempts in Kaggle's format, with a placeholder where there is no answer."""
        self.check_answers()
        return {
            id: [entry([c.grid for c in ranked]) for ranked in result.ranked()]
            for id, result in self.results.items()
        }

    def views(self, result: Result) -> int:
        """Count the views that could have voted on each of the result's test inputs."""
        plain = len(result.variants) * int(self.settings["views"])
        return count_views(self._voters(result.stages), plain)

    def _voters(self, stages: Sequence[StageRecord]) -> Sequence[StageRecord]:
        return stages if self.settings["voters"] == "both" else stages[-1:]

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


def waypoints(path: Vectors) -> Vectors:
    """Pick a few of the steps in which an embedding moved, mostly early ones, which go farthest."""
    moved = path[np.r_[True, np.diff(path, axis=0).any(axis=1)]]
    steps = np.unique(((len(moved) - 1) * np.linspace(0, 1, _WAYPOINTS) ** 2).round().astype(int))
    kept: Vectors = moved[steps].round(4)
    return kept


def marks(task: Task, attempts: Sequence[Attempts], k: int) -> list[bool]:
    """Whether one of `k` attempts is right, for each test input."""
    pairs = zip_longest((pair.output for pair in task.test), attempts)
    return [answer in (tried or ())[:k] for answer, tried in pairs]


def entry(ranked: Sequence[Grid]) -> dict[str, list[list[int]]]:
    """Make Kaggle's entry from the two best grids. If there is only one, it is given twice."""
    best = list(ranked[:2] or [_PLACEHOLDER])
    return {"attempt_1": best[0].tolist(), "attempt_2": best[-1].tolist()}
