"""From a model's embeddings to rules in words, and back."""

from collections.abc import Callable

from rulevec.errors import RulevecError, some
from rulevec.family.family import Family
from rulevec.family.proposals import Proposer
from rulevec.family.search import MAX_TRIES, Description, describe
from rulevec.family.words import Rule
from rulevec.model.embeddings import Embedding, Vectors
from rulevec.model.model import Model
from rulevec.tasks.task import Task

_FAMILY = Family()


def describer(model: Model, tries: int = MAX_TRIES) -> Callable[[Task, Vectors], Description]:
    """Make a function that finds a task's rule in words, given the task's fitted vector."""
    proposer, centre = Proposer(_FAMILY, model.words), model.embeddings.centre
    return lambda task, vector: describe(task, proposer, vector - centre, tries)


def embedding_of(model: Model, rule: str | Rule) -> Embedding:
    """Look up a training task's id, or add up the vectors of a sentence's words."""
    known = model.embeddings
    if isinstance(rule, str):
        if rule in known:
            return known[rule]
        if len(rule.split()) < 2:
            raise RulevecError(f"no embedding has the id {rule!r}; a sentence goes in quotes")
        rule = _FAMILY.parse(rule)
    if unknown := [repr(word.text) for word in rule.words if word.text not in model.words]:
        raise RulevecError(
            f"the model {model.name} was not taught {some(unknown, joint=' or ')}; taught-10m "
            "knows rulevec's own words, and finetune teaches others"
        )
    return known.embedding(known.centre + sum(model.words[w.text] for w in rule.words), "words")
