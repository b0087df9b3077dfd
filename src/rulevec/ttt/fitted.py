"""A task's embeddings together with the backbone that carries them out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from rulevec.arguments import expect, public
from rulevec.display import PICTURED, Part
from rulevec.display.notebook import Displayed
from rulevec.engine.packed import passes_of
from rulevec.errors import DivergedError, RulevecError
from rulevec.model.backend import in_default_modes
from rulevec.model.canvas import Sample, check_fits, place
from rulevec.model.embeddings import Embedding
from rulevec.model.model import Model
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid, as_grid
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import Changes, Variant
from rulevec.ttt.augmentation import check_changes, guess_changes
from rulevec.ttt.confidence import loss_ratio, with_confidences
from rulevec.ttt.display import fit_display
from rulevec.ttt.likelihood import Likelihoods, log_likelihood
from rulevec.ttt.prediction import Solver, Voting
from rulevec.ttt.records import StageRecord, count_views
from rulevec.ttt.votes import Candidate, Rank, View, ranked_by, tally


@dataclass(frozen=True, kw_only=True, eq=False)
class Fitted(Displayed):
    """A model adapted to one task. A stage never changes one; it makes the next with `after`."""

    model: Model
    method: str
    demonstrations: Demonstrations = field(repr=False)
    variants: Sequence[Variant] = field(repr=False)
    vectors: Tensor = field(repr=False)  # (variant, depth, width)
    backbone: nn.Module = field(repr=False)
    """The model's own, or this task's copy once a stage has trained it."""
    path: NDArray[np.float32] = field(repr=False)  # (step + 1, width)
    """The embedding before the first step and after each, through all stages."""
    voting: Voting = field(repr=False)
    rank: Rank = field(default=tally, repr=False)
    stages: tuple[StageRecord, ...] = ()
    losses: dict[str, list[float]] = field(default_factory=dict, repr=False)
    """The loss at each step, by the name of the stage."""
    earlier: "Fitted | None" = field(default=None, repr=False)
    """The fit before the last stage. Its views vote too, as a stage can spoil a right answer."""
    start: int = field(default=0, repr=False)
    """The number of its start, while an embedding stage tries several."""
    tried: Sequence["Fitted"] = field(default=(), repr=False)
    """The fit that each of those starts led to."""
    rival: Tensor | None = field(default=None, repr=False)
    """The vectors of another of them that reproduces the demonstrations. It draws some views."""
    number: int = field(default=0, repr=False)
    """Its place among the tasks that are fitted together."""
    _views: dict[Grid, list[View]] = field(default_factory=dict, init=False, repr=False)
    _likelihoods: Likelihoods = field(default_factory=dict, init=False, repr=False)

    @property
    def embedding(self) -> Embedding:
        """The embedding of the first variant. A turned or recoloured task may have another rule."""
        chain = self.vectors[0].numpy(force=True).copy()
        return self.model.embeddings.embedding(chain, self.method)

    @property
    def solver(self) -> Solver:
        passes = passes_of(self.backbone, self.model.canvas, self.voting.token_budget)
        return Solver(passes, self.vectors, self.variants, self.demonstrations, self.voting)

    @property
    def pairs(self) -> tuple[tuple[Grid, Grid], ...]:
        return self.demonstrations.pairs

    def solver_for(self, grid: Grid) -> Solver:
        """Make the solver that draws the last stage's views of `grid`."""
        if self.stages and self.stages[-1].turned_views:
            return self.solver.augmented(self.stages[-1], grid)
        return self.solver

    @public
    @in_default_modes
    def views(self, grid: Grid | ArrayLike) -> tuple[View, ...]:
        """Answer `grid` in every view of every stage. A view that draws no border is left out."""
        grid = as_grid(grid, "grid")
        check_fits(grid, "the input", self.model.canvas)
        if grid not in self._views:
            stage = self.stages[-1].name if self.stages else ""
            solvers = self.solver_for(grid).shared_with(self.rival)
            self._views[grid] = [view for each in solvers for view in each.answer(grid, stage)]
        return (*(self.earlier.views(grid) if self.earlier else ()), *self._views[grid])

    @public
    def predict(self, grid: Grid | ArrayLike) -> tuple[Candidate, ...]:
        """Rank the distinct answers to `grid`, best first, and estimate their confidences."""
        voters = self.stages if self.voting.pools else self.stages[-1:]
        names = {stage.name for stage in voters} or {""}
        ranked = ranked_by(self.rank, [view for view in self.views(grid) if view.stage in names])
        plain = len(self.variants) * self.voting.views
        views, weights = (
            count_views(voters, plain) or plain,
            self.model.calibration.get("confidence"),
        )
        return with_confidences(ranked, views, loss_ratio(self.losses), weights)

    @public
    @in_default_modes
    def log_probability(self, input: Grid | ArrayLike, output: Grid | ArrayLike) -> float:
        """Compute the log-probability that the views give to the size and cells of `output`.

        It is the mean over a stage's views. Where several stages vote, their probabilities are
        averaged. Further answers of the same size to the same input cost next to nothing.
        """
        source, answer = as_grid(input, "input"), as_grid(output, "output")
        check_fits(source, "the input", self.model.canvas)
        check_fits(answer, "the output", self.model.canvas)
        voters = self.history() if self.voting.pools else [self]
        found = [log_likelihood(fit.solver, source, answer, fit._likelihoods) for fit in voters]
        return float(np.logaddexp.reduce(found) - math.log(len(found)))

    @public
    def after(
        self,
        name: str,
        *,
        vectors: Tensor | None = None,
        backbone: nn.Module | None = None,
        losses: Sequence[float] = (),
        path: np.ndarray | None = None,
        max_scale: int | None = None,
        kept: Sequence[Changes] | None = None,
    ) -> "Fitted":
        """Make the fit that a stage leaves, with a record of what it trained.

        `path` is the embedding after each of its steps; by default it moves in a single step.
        Views are placed at up to `max_scale`, by default as before. A new `backbone` gets test-time
        augmentation, by the changes that it tolerates, unless the stage says which it `kept`.
        """
        if vectors is not None and vectors.shape != self.vectors.shape:
            raise RulevecError(f"vectors must have the shape {tuple(self.vectors.shape)}")
        for changes in kept or ():
            expect("each of kept", changes, Changes)
        given = {"embeddings": vectors, "backbone": backbone}
        record = StageRecord(
            name=self.unused_name(name),
            trained=tuple(part for part, value in given.items() if value is not None),
            max_scale=self.voting.max_scale if max_scale is None else int(max_scale),
            turned_views=0 if backbone is None else self.voting.turned_views,
            kept=tuple(kept or ()),
        )
        vectors = self.vectors if vectors is None else vectors.detach().to(self.vectors)
        steps = vectors[:1, -1].numpy(force=True) if path is None else np.asarray(path, np.float32)
        fit = replace(
            self,
            vectors=vectors,
            backbone=self.backbone if backbone is None else backbone.requires_grad_(False),
            path=np.concatenate([self.path, steps]),
            voting=replace(self.voting, max_scale=record.max_scale),
            stages=(*self.stages, record),
            losses={**self.losses, record.name: list(map(float, losses))},
            earlier=self if self.stages else None,
            rival=None,
        )
        if kept is not None or not record.turned_views:
            return fit
        rng = fit.stream(record.name, "augment")
        kept = check_changes(fit, guess_changes(fit), fit.solver.passes, vectors, rng)
        return replace(fit, stages=(*self.stages, replace(record, kept=kept)))

    def history(self) -> list["Fitted"]:
        """List this fit and that of each earlier stage, the latest first."""
        return [self, *(self.earlier.history() if self.earlier else ())]

    def unused_name(self, name: str) -> str:
        """Number a stage that runs again: `embedding`, `embedding-2` and so on."""
        names = (name if number == 1 else f"{name}-{number}" for number in count(1))
        return next(name for name in names if name not in self.losses)

    def stream(self, *names: str | int) -> np.random.Generator:
        return stream(self.voting.seed, self.demonstrations.fingerprint, *names)

    def batches(
        self, variants: Mapping[int, int], rng: np.random.Generator, size: int, max_scale: int
    ) -> Iterator[list[Sample]]:
        """Draw batches without end, from shuffled epochs. Each pair is placed anew every time.

        `variants` says which variant each row of embeddings learns.
        """
        pairs = [
            (x, y, row)
            for row, number in variants.items()
            for x, y in self.variants[number].of(self.demonstrations).pairs
        ]
        order = (index for _ in count() for index in rng.permutation(len(pairs)).tolist())
        while True:
            drawn = (pairs[index] for index in islice(order, size))
            yield [place(x, y, row, rng, self.model.canvas, max_scale) for x, y, row in drawn]

    def check_finite(self) -> None:
        losses = [loss for curve in self.losses.values() for loss in curve]
        trained = () if self.backbone is self.model.backbone else self.backbone.parameters()
        weights = (self.vectors, *trained)
        if not (all(map(math.isfinite, losses)) and all(w.isfinite().all() for w in weights)):
            raise DivergedError(
                "fitting diverged (the loss is not a number); lower the learning rate"
            )

    def display(self) -> Iterator[Part]:
        answered = [(x, y, self.predict(x)) for x, y in self.pairs[:PICTURED]]
        yield from fit_display(self.method, answered, self.losses)
        yield from self.model.embeddings.nearest(self.embedding).display("Nearest embeddings")
