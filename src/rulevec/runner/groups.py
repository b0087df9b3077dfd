"""Which tasks are fitted together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rulevec.config.settings import Settings
from rulevec.results.run import Result
from rulevec.tasks.task import Task
from rulevec.ttt.procedure import Procedure

TYPICAL_TOKENS = 128  # of one sample
_GPU_PASSES, _MOST_ON_A_GPU = 4, 256


@dataclass(frozen=True)
class Group:
    tasks: Sequence[Task]
    first_stage_only: bool = False
    begun: dict[str, Result] | None = None
    """By id, what the first stage gave, if only the others are to run."""

    def of(self, tasks: Sequence[Task]) -> "Group":
        begun = self.begun and {task.id: self.begun[task.id] for task in tasks}
        return replace(self, tasks=tasks, begun=begun)


def finish_together(procedure: Procedure, group: Group) -> bool:
    return group.first_stage_only or (
        procedure.settings.method == "embed" and not procedure.own_stages
    )


def group_size(procedure: Procedure, work: Group, device: str, workers: int) -> int:
    """Enough tasks to fill the passes, and no more, so that an interruption costs little.

    Company changes rounding. So that a resumed run forms the same groups on a CPU, tasks share
    passes there only if they also finish together. A GPU needs the company, and reuses its graphs
    within a group.
    """
    return max(1, min(_largest(procedure, work, device), math.ceil(len(work.tasks) / workers)))


def _largest(procedure: Procedure, work: Group, device: str) -> int:
    settings = procedure.settings
    # A pass has one stream of dropout masks, so tasks cannot share it.
    if settings.dropout or (device == "cpu" and not finish_together(procedure, work)):
        return 1
    samples = settings.variants * settings.starts * settings.embed_batch
    size = max(1, settings.token_budget // (samples * TYPICAL_TOKENS))
    return min(_GPU_PASSES * size, _MOST_ON_A_GPU) if device == "cuda" else size


def shard_unit(procedure: Procedure) -> int:
    """A CPU's group under the default budget. Shards must agree on it whatever their devices."""
    return _largest(procedure.but(token_budget=Settings().token_budget), Group(()), "cpu")
