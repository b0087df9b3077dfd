"""The method of the paper (section 3.1): what is trained on a new task's demonstrations.

A backbone maps an input grid to an output grid, steered by one vector, the embedding. Pre-training
learnt the backbone together with an embedding for each training task.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rulevec.arguments import public
from rulevec.engine.processor import in_precision
from rulevec.errors import at
from rulevec.model.backend import in_default_modes
from rulevec.model.canvas import longest_side
from rulevec.model.model import Chain, Model
from rulevec.model.passes import Loss
from rulevec.tasks.task import Demonstrations, Task, one_task
from rulevec.tasks.variants import draw_variants
from rulevec.ttt.backbone_stage import BackboneStage
from rulevec.ttt.checks import check_task, one_for_each, users_parts, warn_of_large_pairs
from rulevec.ttt.confidence import warn_uncalibrated
from rulevec.ttt.embedding_stage import EmbeddingStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop, MakeOptimizer, OnStep, Stage
from rulevec.ttt.prediction import Voting
from rulevec.ttt.settings import Method, Preset, Settings, Start, resolve
from rulevec.ttt.starts import first_vectors
from rulevec.ttt.unless_sure import UnlessSure
from rulevec.ttt.votes import Rank, tally

METHODS: dict[Method, tuple[Stage, ...]] = {
    # Full-TTT, as in VARC: train a new embedding and the backbone together. The backbone absorbs
    # the rule, and the embedding stays near its random start.
    "full": (BackboneStage(name="joint", trains_embeddings=True),),
    # Embed-TTT: freeze the backbone and train the embedding alone. The rule has nowhere else to
    # go, so the embedding lands among those of the training tasks with similar rules.
    "embed": (EmbeddingStage(),),
    # Embed-Full-TTT: find the rule as above. Then freeze the embedding and train the backbone, so
    # that it learns to carry the rule out.
    "two-step": (EmbeddingStage(), BackboneStage()),
    # Not in the paper: skip the second stage where the first is sure of its answers.
    "auto": (EmbeddingStage(), UnlessSure(BackboneStage())),
    # Not in the paper: while an answer is in doubt, train on, and then train more backbones. They
    # make different mistakes, and the views of all of them vote. The last sees no augmented pair,
    # in case the augmentation broke the rule.
    "ensemble": (
        EmbeddingStage(),
        UnlessSure(BackboneStage()),
        UnlessSure(BackboneStage(name="further", length=2, at_embed_scale=True)),
        UnlessSure(BackboneStage(name="second", restart=True, length=4, at_embed_scale=True)),
        UnlessSure(BackboneStage(name="plain", restart=True, steps=40, augment=0)),
    ),
}


@public
@in_default_modes
def adapt(
    model: Model,
    task: Task,
    *,
    method: Method | None = None,
    preset: Preset | None = None,
    stages: Iterable[Stage] | None = None,
    start: Start | Chain | None = None,
    on_step: OnStep | None = None,
    optimizer: MakeOptimizer | None = None,
    loss: Loss | None = None,
    rank: Rank | None = None,
    **settings: Any,
) -> Fitted:
    """Fit `model` to the demonstrations of one task. The model itself does not change.

    `method` is the preset's unless it is given, and `stages` replaces its stages. `start` is the
    embedding's first value, and `on_step` is called with a `Step` after each step. `optimizer`
    makes a torch optimizer from the tensors that a stage trains, `loss` is a function of logits
    and targets, and `rank` turns the views of a test input into candidates.
    """
    own = {"start": start, "on_step": on_step, "optimizer": optimizer, "loss": loss, "rank": rank}
    fitter = Fitter.of(model, preset, method=method, stages=stages, **own, **settings)
    task = one_task(task)
    warn_of_large_pairs([task], model)
    with at(f"task {task.id!r}"):
        check_task(task, model, answers=False)
        (fitted,) = fitter.fit([task])
        fitted.check_finite()
    if "confidence" not in model.calibration:
        warn_uncalibrated(model.name)
    return fitted


@dataclass(frozen=True, eq=False)
class Fitter:
    """A model, with all that a caller chose about fitting it."""

    model: Model
    loop: Loop
    own_stages: tuple[Stage, ...] = ()

    @classmethod
    def of(cls, model: Model, preset: Preset | None = None, **options: Any) -> "Fitter":
        """Make one from the keywords of `adapt`."""
        own, stages = users_parts(model, options)
        if options.get("method") is None:
            options.pop("method", None)
        model.rehash()
        settings = resolve(preset, model.defaults, model.on_cuda, **options)
        return cls(in_precision(model, settings.precision), Loop(settings=settings, **own), stages)

    def but(self, **changes: Any) -> "Fitter":
        return replace(self, loop=self.loop.but(**changes))

    @property
    def settings(self) -> Settings:
        return self.loop.settings

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.own_stages or METHODS[self.settings.method]

    def fit(self, tasks: Sequence[Task], stages: Sequence[Stage] = ()) -> Iterator[Fitted]:
        """Fit the tasks, in order. Each stage starts from what the one before it left."""
        loop = replace(self.loop, tasks=[task.without_answers() for task in tasks])
        fits: Iterable[Fitted] = [self.unfitted(task, number) for number, task in enumerate(tasks)]
        for stage in stages or self.stages:
            fits = stage.run(fits, loop)
        return one_for_each(iter(fits), len(tasks))

    def unfitted(self, task: Task, number: int = 0) -> Fitted:
        """Make the starting point of every method: the model's backbone and a new embedding."""
        model, settings = self.model, self.settings
        shown = Demonstrations.of(task, longest_side(model.canvas))
        shown = shown.sorted() if settings.order == "sorted" else shown
        vectors = first_vectors(model, self.loop, shown)
        return Fitted(
            model=model,
            method="custom" if self.own_stages else settings.method,
            demonstrations=shown,
            variants=draw_variants(shown.fingerprint, settings.variants, settings.seed),
            vectors=vectors,
            backbone=model.backbone,
            path=vectors[:1, -1].numpy(force=True).copy(),
            voting=Voting.of(settings),
            rank=self.loop.rank or tally,
            number=number,
        )
