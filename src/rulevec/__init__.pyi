from .checkpoints.backbones import import_backbone as import_backbone
from .checkpoints.folder import save_model as save_model
from .checkpoints.load import load_model as load_model
from .errors import RulevecError as RulevecError, RulevecWarning as RulevecWarning
from .experiments.reproduce import reproduce as reproduce
from .family.family import Family as Family
from .family.words import Rule as Rule, word as word
from .model.embeddings import Embedding as Embedding, Embeddings as Embeddings
from .model.model import Model as Model
from .model.neighbours import Match as Match, Neighbour as Neighbour
from .pretraining.finetune import Finetuned as Finetuned, finetune as finetune
from .pretraining.pretrain import pretrain as pretrain
from .runner.folder import load_run as load_run, merge as merge
from .runner.results import Result as Result, Run as Run
from .runner.solving import embed as embed, solve as solve
from .tasks.generated import generate as generate, rule_family as rule_family
from .tasks.grid import Grid as Grid
from .tasks.labels import load_labels as load_labels
from .tasks.overlap import Overlap as Overlap, overlap as overlap
from .tasks.packs import save_pack as save_pack
from .tasks.sets import load_tasks as load_tasks
from .tasks.task import Pair as Pair, Task as Task, TaskSet as TaskSet
from .tools.analysis.geometry import (
    neighbourhood_overlap as neighbourhood_overlap,
    project as project,
    retrieval_ranks as retrieval_ranks,
)
from .tools.analysis.probes import Probe as Probe, probe as probe
from .tools.audit.audit import Audit as Audit, audit as audit
from .tools.audit.explain import explain as explain
from .tools.audit.explanation import Explanation as Explanation
from .tools.inside import (
    Walk as Walk,
    apply as apply,
    loss as loss,
    walk as walk,
)
from .tools.judging.comparisons import Comparison as Comparison, compare as compare
from .tools.judging.rerank import rerank as rerank
from .tools.judging.scores import Scores as Scores, score as score
from .tools.lens import Lens as Lens
from .tools.report.report import report as report
from .tools.saving import load_fitted as load_fitted, save_fitted as save_fitted
from .tools.similar.exports import (
    export_embeddings as export_embeddings,
    read_embeddings as read_embeddings,
)
from .tools.similar.familiar import familiarity as familiarity
from .tools.similar.public import build_library as build_library
from .tools.similar.search import (
    SimilarPair as SimilarPair,
    similar as similar,
    similar_pairs as similar_pairs,
)
from .tools.tracing import Trace as Trace, trace as trace
from .ttt.backbone_stage import BackboneStage as BackboneStage
from .ttt.embedding_stage import EmbeddingStage as EmbeddingStage
from .ttt.fitted import Fitted as Fitted
from .ttt.loop import Loop as Loop, Stage as Stage, Step as Step
from .ttt.methods import adapt as adapt
from .ttt.unless_sure import UnlessSure as UnlessSure
from .ttt.votes import Candidate as Candidate, View as View, tally as tally

__version__: str
