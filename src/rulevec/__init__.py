"""Learn a vector for an ARC task's rule, answer the task, and find the known rules it resembles.

The public API is the names in `__all__`; docs/api.md describes it. Each is imported on first use,
so that what needs no torch starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rulevec.analysis.neighbourhoods import neighbourhood_overlap, retrieval_ranks
    from rulevec.analysis.probes import Probe, probe
    from rulevec.analysis.projections import project
    from rulevec.analysis.scores import Scores, score
    from rulevec.analysis.verdicts import Explanation
    from rulevec.api.explaining import explain
    from rulevec.api.reporting import report
    from rulevec.api.solving import adapt, apply, embed, similar, solve
    from rulevec.errors import RulevecError, RulevecWarning
    from rulevec.experiments.reproduce import reproduce
    from rulevec.model.checkpoint import save_model
    from rulevec.model.model import Model
    from rulevec.model.sources import load_model
    from rulevec.pretraining.pretrain import pretrain
    from rulevec.results.embeddings import Embedding, Embeddings, Neighbour
    from rulevec.results.exports import export_embeddings, read_embeddings
    from rulevec.results.folder import load_run
    from rulevec.results.run import Result, Run
    from rulevec.results.votes import Candidate
    from rulevec.tasks.generated import generate, rule_family
    from rulevec.tasks.grid import Grid
    from rulevec.tasks.labels import load_labels
    from rulevec.tasks.overlap import Overlap, overlap
    from rulevec.tasks.packs import save_pack
    from rulevec.tasks.sets import load_tasks
    from rulevec.tasks.task import Pair, Task, TaskSet
    from rulevec.ttt.fitted import Fitted

__version__ = "0.1.0"

_EXPORTS = {
    "analysis.scores": ("Scores", "score"),
    "analysis.neighbourhoods": ("neighbourhood_overlap", "retrieval_ranks"),
    "analysis.probes": ("Probe", "probe"),
    "analysis.projections": ("project",),
    "results.exports": ("export_embeddings", "read_embeddings"),
    "tasks.labels": ("load_labels",),
    "tasks.overlap": ("Overlap", "overlap"),
    "tasks.packs": ("save_pack",),
    "experiments.reproduce": ("reproduce",),
    "analysis.verdicts": ("Explanation",),
    "api.explaining": ("explain",),
    "api.reporting": ("report",),
    "errors": ("RulevecError", "RulevecWarning"),
    "model.checkpoint": ("save_model",),
    "model.model": ("Model",),
    "model.sources": ("load_model",),
    "pretraining.pretrain": ("pretrain",),
    "tasks.generated": ("generate", "rule_family"),
    "results.embeddings": ("Embedding", "Embeddings", "Neighbour"),
    "results.folder": ("load_run",),
    "results.run": ("Result", "Run"),
    "results.votes": ("Candidate",),
    "api.solving": ("adapt", "apply", "embed", "similar", "solve"),
    "tasks.grid": ("Grid",),
    "tasks.sets": ("load_tasks",),
    "tasks.task": ("Pair", "Task", "TaskSet"),
    "ttt.fitted": ("Fitted",),
}

__all__ = [
    "Candidate",
    "Embedding",
    "Embeddings",
    "Explanation",
    "Fitted",
    "Grid",
    "Model",
    "Neighbour",
    "Overlap",
    "Pair",
    "Probe",
    "Result",
    "RulevecError",
    "RulevecWarning",
    "Run",
    "Scores",
    "Task",
    "TaskSet",
    "adapt",
    "apply",
    "embed",
    "explain",
    "export_embeddings",
    "generate",
    "load_labels",
    "load_model",
    "load_run",
    "load_tasks",
    "neighbourhood_overlap",
    "overlap",
    "pretrain",
    "probe",
    "project",
    "read_embeddings",
    "report",
    "reproduce",
    "retrieval_ranks",
    "rule_family",
    "save_model",
    "save_pack",
    "score",
    "similar",
    "solve",
]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
