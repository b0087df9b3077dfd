"""The pairs to learn from, and each step's batch as a function of the step alone."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rulevec.errors import RulevecError, warn
from rulevec.model.canvas import Sample, longest_side, place
from rulevec.model.model import VariantRows
from rulevec.pretraining.derived import Derivation, draw_derivations
from rulevec.pretraining.recipes import Recipe
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid
from rulevec.tasks.sets import load_tasks
from rulevec.tasks.task import Pair, TaskSet
from rulevec.tasks.variants import IDENTITY, Variant, draw_variants

Example = tuple[Grid, Grid, int]  # input, output, the task's number

_IDENTITY_SHARE, _DERIVED_SHARE = 0.25, 0.5
_PLENTY = 20  # demonstrations, of which a task without test answers can spare one


@dataclass(frozen=True, kw_only=True)
class Corpus:
    ids: list[str]
    examples: list[Example]
    held_out: list[Example]
    variants: list[list[Variant]]
    """A task has all of the recipe's, or the identity alone."""
    derivations: list[list[Derivation]]
    frozen: frozenset[str]
    """The tasks whose embeddings are not trained."""
    fingerprint: str


def gather(
    sets: Sequence[TaskSet],
    repeats: Sequence[int],
    recipe: Recipe,
    known: VariantRows | None = None,
    kept: Sequence[str] | None = None,
) -> Corpus:
    """Merge `sets` by task id. Demonstrations are learnt from; test pairs are only held out.

    A task keeps the variants that it has in `known`. With `kept`, which are the ids of a model that
    is fine-tuned, those stay in the table even without pairs, and no task gets further variants.
    """
    limit = longest_side(recipe.canvas)
    shown: dict[str, list[tuple[Grid, Grid]]] = {}
    held: dict[str, list[tuple[Grid, Grid]]] = {}
    oversize: Counter[str] = Counter()
    tested = any(pair.output for tasks in sets for task in tasks for pair in task.test)
    for tasks, repeat in zip(sets, repeats, strict=True):
        for task in tasks:
            train, test = fitting_pairs(task.train, limit), fitting_pairs(task.test, limit)
            oversize[task.id] += len(task.train) - len(train)
            if not tested and len(train) >= _PLENTY:
                test = [train.pop()]
            shown.setdefault(task.id, []).extend(train * repeat)
            held.setdefault(task.id, []).extend(test)
    ids = sorted(id for id, pairs in shown.items() if pairs)
    if not ids:
        raise RulevecError(f"no pair fits a canvas of {recipe.canvas}, which holds {limit}×{limit}")
    ids = sorted({*ids, *(kept or ())})
    if oversize.total():
        warn(
            f"left out {oversize.total():,} pairs of {len(+oversize)} tasks that are larger than "
            f"{limit}×{limit}; {sum(not x for x in shown.values())} tasks have no pair left"
        )
    if seen := len(set(ids) & set(load_tasks("arc1/eval").ids)):
        warn(f"{seen} tasks are in ARC-AGI-1 evaluation: this model's scores there will be void")

    examples = [(x, y, number) for number, id in enumerate(ids) for x, y in shown.get(id, ())]
    held_out = [(x, y, number) for number, id in enumerate(ids) for x, y in held.get(id, ())]
    chosen = stream(recipe.seed, "held out").permutation(len(held_out))[: recipe.held_out]
    digest = hashlib.sha256(ascii(ids).encode())
    for x, y, number in examples:
        digest.update(b"%d %d %d %b %b" % (number, len(x), len(y), x.cells, y.cells))

    def variants(id: str) -> list[Variant]:
        own = known.variants(id)[: recipe.variants] if known else []
        count = recipe.variants if kept is None else 1
        return own + draw_variants(id, count, recipe.seed)[len(own) :]

    def derivations(id: str) -> list[Derivation]:
        wanted = recipe.derived and shown.get(id)
        return draw_derivations(id, shown[id], recipe.derived, limit, recipe.seed) if wanted else []

    return Corpus(
        ids=ids,
        examples=examples,
        held_out=[held_out[index] for index in chosen],
        variants=list(map(variants, ids)),
        derivations=list(map(derivations, ids)),
        frozen=frozenset(kept or ()),
        fingerprint=digest.hexdigest(),
    )


def fitting_pairs(pairs: Iterable[Pair], limit: int) -> list[tuple[Grid, Grid]]:
    answered = ((pair.input, pair.output) for pair in pairs if pair.output)
    return [(x, y) for x, y in answered if max(*x.shape, *y.shape) <= limit]


def batch(corpus: Corpus, recipe: Recipe, step: int) -> list[Sample]:
    """The next pairs of shuffled epochs. A task has rows for its variants, then derived rules."""
    rng, limit, samples = stream(recipe.seed, "batch", step), longest_side(recipe.canvas), []
    for index in _indices(recipe.seed, len(corpus.examples), step * recipe.batch, recipe.batch):
        x, y, task = corpus.examples[index]
        count, number = len(corpus.variants[task]), 0
        if count > 1 and rng.random() >= _IDENTITY_SHARE:
            number = 1 + int(rng.integers(count - 1))
        variant = corpus.variants[task][number]
        if recipe.derived and rng.random() < _DERIVED_SHARE:
            chosen = int(rng.integers(recipe.derived))
            if derived := corpus.derivations[task][chosen].apply(x, y, limit):
                (x, y), variant, number = derived, IDENTITY, recipe.variants + chosen
        row = task * recipe.rows + number
        samples.append(place(x, y, row, rng, recipe.canvas, recipe.max_scale, variant))
    return samples


def held_out(corpus: Corpus, recipe: Recipe) -> list[Sample]:
    rng = stream(recipe.seed, "held-out placements")
    return [
        place(x, y, task * recipe.rows, rng, recipe.canvas, recipe.max_scale)
        for x, y, task in corpus.held_out
    ]


def _indices(seed: int, examples: int, first: int, count: int) -> list[int]:
    """A stretch of the endless order in which the examples are shown."""
    found: list[int] = []
    while len(found) < count:
        epoch, start = divmod(first + len(found), examples)
        found += _order(seed, epoch, examples)[start : start + count - len(found)].tolist()
    return found


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> NDArray[np.int64]:
    return stream(seed, "order", epoch).permutation(count)
