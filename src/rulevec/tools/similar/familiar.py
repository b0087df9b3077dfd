"""How familiar each of a set of tasks is to a model."""

from collections.abc import Iterable
from typing import Any

from rulevec.arguments import public
from rulevec.model.model import Model
from rulevec.tasks.task import Task, as_tasks
from rulevec.tools.judging.by_familiarity import Familiarities
from rulevec.tools.similar.fits import searched


@public
def familiarity(model: Model, tasks: Task | Iterable[Task], **options: Any) -> Familiarities:
    """Say from 0 to 1 how far the rules that `model` was trained on explain each task.

    The model's library holds the values of the public tasks. Others are fitted as `embed` fits
    them, with the same `options` but the preset `quick` on every device, so that all values are on
    one scale. A task that failed is left out.
    """
    options["preset"] = options.get("preset") or "quick"
    found = searched(model, as_tasks(tasks), options, familiarity=True)
    values = {id: each.familiarity for id, each in found.items() if each.familiarity is not None}
    return Familiarities(values, model.name)
