"""The method of the paper (section 3.1): what is trained on a new task's demonstrations.

A backbone maps an input grid to an output grid, steered by one vector, the embedding. Pre-training
learnt the backbone together with an embedding for each training task.
"""

from collections.abc import Iterable, Iterator, Sequence

from rulevec.config.settings import Method, Settings
from rulevec.ttt.backbone_stage import BackboneStage, PlainStage
from rulevec.ttt.embedding_stage import EmbeddingStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop
from rulevec.ttt.stages import Stage, UnlessSure, shares_of_work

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
    # Not in the paper: spare the second stage where the first is sure of its answers.
    "auto": (EmbeddingStage(), UnlessSure(stage=BackboneStage())),
}


def stages_of(settings: Settings) -> tuple[Stage, ...]:
    """Not in the paper: `plain_steps` adds a second backbone to the methods that train one."""
    stages = METHODS[settings.method]
    if not settings.plain_steps or settings.method == "embed":
        return stages
    return *stages, UnlessSure(stage=PlainStage()) if settings.method == "auto" else PlainStage()


def run_stages(stages: Sequence[Stage], fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
    """Each stage starts from what the one before it left."""
    for stage, share in zip(stages, shares_of_work(stages, loop), strict=True):
        fits = stage.run(fits, loop.for_share(share))
    return iter(fits)
