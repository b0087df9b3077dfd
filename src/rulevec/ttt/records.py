"""What a fit and a stored run remember of each stage. Reading it needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rulevec.tasks.variants import Changes

Losses = Mapping[str, Sequence[float]]
"""The loss at each step, by the name of the stage."""


@dataclass(frozen=True, kw_only=True)
class StageRecord:
    name: str
    trained: tuple[str, ...]
    """What it trained: `embeddings`, `backbone` or both."""
    max_scale: int
    """The largest scale factor of its views, or 0 for no limit."""
    turned_views: int = 0
    """The number of its views under test-time augmentation. If 0, each variant has plain views."""
    kept: tuple[Changes, ...] = ()
    """For each variant, the symmetries and colours that augmentation may use."""


def count_views(stages: Sequence[StageRecord], plain: int) -> int:
    """Count the views that `stages` draw of one input. One without augmentation draws `plain`."""
    return sum(stage.turned_views or plain for stage in stages)
