"""Learn a vector for an ARC task's rule, answer the task, and find the known rules it resembles.

The public API is the names in `__all__`; docs/api.md describes it. Each is imported on first use,
so that what needs no torch starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rulevec.analysis.audits import Audit
    from rulevec.analysis.comparisons import Comparison, compare
    from rulevec.analysis.neighbourhoods import neighbourhood_overlap, retrieval_ranks
    from rulevec.analysis.probes import Probe, probe
    from rulevec.analysis.projections import project
    from rulevec.analysis.scores import Scores, score
    from rulevec.analysis.verdicts import Explanation
    from rulevec.api.applying import Walk, apply, loss, walk
    from rulevec.api.auditing import audit
    from rulevec.api.explaining import explain
    from rulevec.api.finetuning import Finetuned, finetune
    from rulevec.api.libraries import build_library
    from rulevec.api.reporting import report
    from rulevec.api.reranking import rerank
    from rulevec.api.searching import SimilarPair, similar, similar_pairs
    from rulevec.api.solving import adapt, embed, solve
    from rulevec.api.tracing import Trace, trace
    from rulevec.errors import RulevecError, RulevecWarning
    from rulevec.experiments.reproduce import reproduce
    from rulevec.model.checkpoint import save_model
    from rulevec.model.model import Model
    from rulevec.model.sources import load_model
    from rulevec.pretraining.pretrain import pretrain
    from rulevec.results.embeddings import Embedding, Embeddings, Neighbour
    from rulevec.results.exports import export_embeddings, read_embeddings
    from rulevec.results.folder import load_run
    from rulevec.results.merging import merge
    from rulevec.results.run import Result, Run
    from rulevec.results.votes import Candidate
    from rulevec.tasks.generated import generate, rule_family
    from rulevec.tasks.grid import Grid
    from rulevec.tasks.labels import load_labels
    from rulevec.tasks.overlap import Overlap, overlap
    from rulevec.tasks.packs import save_pack
    from rulevec.tasks.sets import load_tasks
    from rulevec.tasks.task import Pair, Task, TaskSet
    from rulevec.ttt.backbone_stage import BackboneStage
    from rulevec.ttt.embedding_stage import EmbeddingStage
    from rulevec.ttt.fitted import Fitted
    from rulevec.ttt.loop import Loop, Step
    from rulevec.ttt.stages import Stage
    from rulevec.ttt.storing import load_fitted, save_fitted

__version__ = "0.3.0"

_EXPORTS = {
    "analysis.audits": ("Audit",),
    "analysis.comparisons": ("Comparison", "compare"),
    "analysis.neighbourhoods": ("neighbourhood_overlap", "retrieval_ranks"),
    "analysis.probes": ("Probe", "probe"),
    "analysis.projections": ("project",),
    "analysis.scores": ("Scores", "score"),
    "analysis.verdicts": ("Explanation",),
    "api.applying": ("Walk", "apply", "loss", "walk"),
    "api.auditing": ("audit",),
    "api.explaining": ("explain",),
    "api.finetuning": ("Finetuned", "finetune"),
    "api.libraries": ("build_library",),
    "api.reporting": ("report",),
    "api.reranking": ("rerank",),
    "api.searching": ("SimilarPair", "similar", "similar_pairs"),
    "api.solving": ("adapt", "embed", "solve"),
    "api.tracing": ("Trace", "trace"),
    "errors": ("RulevecError", "RulevecWarning"),
    "experiments.reproduce": ("reproduce",),
    "model.checkpoint": ("save_model",),
    "model.model": ("Model",),
    "model.sources": ("load_model",),
    "pretraining.pretrain": ("pretrain",),
    "results.embeddings": ("Embedding", "Embeddings", "Neighbour"),
    "results.exports": ("export_embeddings", "read_embeddings"),
    "results.folder": ("load_run",),
    "results.merging": ("merge",),
    "results.run": ("Result", "Run"),
    "results.votes": ("Candidate",),
    "tasks.generated": ("generate", "rule_family"),
    "tasks.grid": ("Grid",),
    "tasks.labels": ("load_labels",),
    "tasks.overlap": ("Overlap", "overlap"),
    "tasks.packs": ("save_pack",),
    "tasks.sets": ("load_tasks",),
    "tasks.task": ("Pair", "Task", "TaskSet"),
    "ttt.backbone_stage": ("BackboneStage",),
    "ttt.embedding_stage": ("EmbeddingStage",),
    "ttt.fitted": ("Fitted",),
    "ttt.loop": ("Loop", "Step"),
    "ttt.stages": ("Stage",),
    "ttt.storing": ("load_fitted", "save_fitted"),
}

__all__ = [
    "Audit",
    "BackboneStage",
    "Candidate",
    "Comparison",
    "Embedding",
    "EmbeddingStage",
    "Embeddings",
    "Explanation",
    "Finetuned",
    "Fitted",
    "Grid",
    "Loop",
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
    "SimilarPair",
    "Stage",
    "Step",
    "Task",
    "TaskSet",
    "Trace",
    "Walk",
    "adapt",
    "apply",
    "audit",
    "build_library",
    "compare",
    "embed",
    "explain",
    "export_embeddings",
    "finetune",
    "generate",
    "load_fitted",
    "load_labels",
    "load_model",
    "load_run",
    "load_tasks",
    "loss",
    "merge",
    "neighbourhood_overlap",
    "overlap",
    "pretrain",
    "probe",
    "project",
    "read_embeddings",
    "report",
    "reproduce",
    "rerank",
    "retrieval_ranks",
    "rule_family",
    "save_fitted",
    "save_model",
    "save_pack",
    "score",
    "similar",
    "similar_pairs",
    "solve",
    "trace",
    "walk",
]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
