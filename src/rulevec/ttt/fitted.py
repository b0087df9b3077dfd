"""A task's embeddings together with the backbone that carries them out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.model.backbone import Backbone
from rulevec.model.backend import in_default_modes
from rulevec.model.canvas import check_fits
from rulevec.model.model import Model
from rulevec.model.samples import Sample, batch_stream
from rulevec.results.confidence import estimate_confidences
from rulevec.results.embeddings import Embedding
from rulevec.results.stages import StageRecord
from rulevec.results.votes import Candidate, is_undisputed, pool, with_rival
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid, Shape, as_grid
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import Variant
from rulevec.ttt import prediction
from rulevec.ttt.known_rules import rival_answer
from rulevec.ttt.likelihood import Likelihood, likelihood
from rulevec.ttt.prediction import Voting


@dataclass(frozen=True, kw_only=True, eq=False)
class Fitted:
    """A model adapted to one task. A stage never changes one; it makes the next with `after`."""

    model: Model
    method: str
    demonstrations: Demonstrations = field(repr=False)
    variants: Sequence[Variant] = field(repr=False)
    vectors: Tensor = field(repr=False)  # (variant, depth, width)
    backbone: Backbone = field(repr=False)
    """The model's own, or this task's copy once a stage has trained it."""
    path: NDArray[np.float32] = field(repr=False)  # (step + 1, width)
    """The embedding before the first step and after each, through all stages."""
    voting: Voting = field(repr=False)
    stages: tuple[StageRecord, ...] = ()
    losses: dict[str, list[float]] = field(default_factory=dict, repr=False)
    """The loss at each step, by the name of the stage."""
    earlier: "Fitted | None" = field(default=None, repr=False)
    """The fit before the last stage, which can spoil an answer that was right."""
    steps_left_out: int = field(default=0, repr=False)
    tried: NDArray[np.float32] | None = field(default=None, repr=False)  # (start, step + 1, width)
    """The path of each start of the identity variant, in an embedding stage."""
    random_start: bool = field(default=False, repr=False)
    number: int = field(default=0, repr=False)
    """Its place among the tasks that are fitted together."""
    votes: dict[Grid, tuple[Candidate, ...]] = field(default_factory=dict, repr=False)
    """What `vote` has found so far."""
    _likelihoods: dict[tuple[Grid, Shape], Likelihood] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def embedding(self) -> Embedding:
        """The identity variant's: a turned or recoloured task may have another rule."""
        vector = self.vectors[0, -1].cpu().numpy().copy()
        return self.model.embeddings.embedding(vector, self.method)

    @property
    def pairs(self) -> tuple[tuple[Grid, Grid], ...]:
        return self.demonstrations.pairs

    @public
    @in_default_modes
    def predict(self, grid: Grid | ArrayLike) -> tuple[Candidate, ...]:
        """Every distinct answer to `grid`, best first. Empty if no view drew a border.

        Where the views agree, the second is that of a rival rule, if one fits the demonstrations.
        """
        grid = as_grid(grid, "grid")
        check_fits(grid, "the input", self.backbone.config.canvas)
        ranked = self.vote(grid)
        if is_undisputed(ranked) and (rival := rival_answer(self, grid, ranked[0].grid)):
            return with_rival(ranked, rival)
        return ranked

    def vote(self, grid: Grid) -> tuple[Candidate, ...]:
        """The answers of this fit's own views."""
        if grid not in self.votes:
            ranked = prediction.predict(
                self.backbone, self.vectors, self.variants, self.demonstrations, grid, self.voting
            )
            views = len(self.variants) * self.voting.views
            ranked = estimate_confidences(ranked, self.stages, self.losses, views)
            if self.earlier and self.voting.pools:
                ranked = pool(self.earlier.vote(grid), ranked)
            self.votes[grid] = ranked
        return self.votes[grid]

    @public
    @in_default_modes
    def log_probability(self, input: Grid | ArrayLike, output: Grid | ArrayLike) -> float:
        """The log of the probability that the views give to `output`, its size and all its cells.

        It is the mean over a stage's views. Where several stages vote, their probabilities are
        averaged. Further answers of the same size to the same input cost next to nothing.
        """
        source, answer = as_grid(input, "input"), as_grid(output, "output")
        canvas = self.backbone.config.canvas
        check_fits(source, "the input", canvas)
        check_fits(answer, "the output", canvas)
        found, fit = [], self
        while True:
            found.append(fit._likelihood(source, answer.shape).of(answer))
            if not (fit.earlier and self.voting.pools):
                return float(np.logaddexp.reduce(found) - math.log(len(found)))
            fit = fit.earlier

    def _likelihood(self, grid: Grid, shape: Shape) -> Likelihood:
        if (grid, shape) not in self._likelihoods:
            backbone, variants, voting = self.backbone, self.variants, self.voting
            views = prediction.draw_views(
                variants, self.demonstrations, grid, shape, voting, backbone.config.canvas
            )
            self._likelihoods[grid, shape] = likelihood(
                backbone, self.vectors, variants, views, voting.token_budget
            )
        return self._likelihoods[grid, shape]

    @public
    def after(
        self,
        name: str,
        *,
        vectors: Tensor | None = None,
        backbone: Backbone | None = None,
        losses: Sequence[float] = (),
        path: np.ndarray | None = None,
        max_scale: int | None = None,
        stopped: bool = False,
    ) -> "Fitted":
        """The fit that a stage leaves, with a record of what it trained.

        `path` is the embedding after each of its steps; by default it moves in a single step.
        Views are placed at up to `max_scale`, by default as before. `stopped` says that it ended
        early, as the demonstrations were fitted.
        """
        if vectors is not None and vectors.shape != self.vectors.shape:
            raise RulevecError(f"vectors must have the shape {tuple(self.vectors.shape)}")
        given = {"embeddings": vectors, "backbone": backbone}
        record = StageRecord(
            name=self.unused_name(name),
            trained=tuple(part for part, value in given.items() if value is not None),
            max_scale=self.voting.max_scale if max_scale is None else int(max_scale),
            stopped=bool(stopped),
        )
        vectors = self.vectors if vectors is None else vectors.detach().to(self.vectors)
        steps = vectors[:1, -1].cpu().numpy() if path is None else np.asarray(path, np.float32)
        return replace(
            self,
            vectors=vectors,
            backbone=self.backbone if backbone is None else backbone.requires_grad_(False),
            path=np.concatenate([self.path, steps]),
            voting=replace(self.voting, max_scale=record.max_scale),
            stages=(*self.stages, record),
            losses={**self.losses, record.name: list(map(float, losses))},
            earlier=self if self.stages else None,
            votes={},
        )

    def unused_name(self, name: str) -> str:
        """A stage that runs again is numbered: `embedding`, `embedding-2` and so on."""
        names = (name if number == 1 else f"{name}-{number}" for number in count(1))
        return next(name for name in names if name not in self.losses)

    def stream(self, *names: str | int) -> np.random.Generator:
        return stream(self.voting.seed, self.demonstrations.fingerprint, *names)

    def batches(
        self, variants: Mapping[int, int], rng: np.random.Generator, size: int, max_scale: int
    ) -> Iterator[list[Sample]]:
        """A batch stream, in which each row of embeddings learns the variant that it is given."""
        pairs = [
            (x, y, row)
            for row, number in variants.items()
            for x, y in self.variants[number].of(self.demonstrations).pairs
        ]
        canvas = self.backbone.config.canvas
        return batch_stream(pairs, rng, batch_size=size, canvas=canvas, max_scale=max_scale)

    def check_finite(self) -> None:
        losses = [loss for curve in self.losses.values() for loss in curve]
        trained = () if self.backbone is self.model.backbone else self.backbone.parameters()
        weights = (self.vectors, *trained)
        if not (all(map(math.isfinite, losses)) and all(w.isfinite().all() for w in weights)):
            raise RulevecError(
                "fitting diverged (the loss is not a number); lower the learning rate"
            )

    def _repr_html_(self) -> str:
        from rulevec.pictures import notebook

        nearest = self.model.embeddings.nearest(self.embedding)
        answers = [self.vote(x) for x, _ in self.pairs[: notebook.PICTURED]]
        return notebook.fitted(self.method, self.pairs, answers, self.losses, nearest)
