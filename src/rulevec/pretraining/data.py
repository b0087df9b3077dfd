"""The pairs to learn from, and each step's batch as a function of the step alone."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rulevec.config.recipes import Recipe
from rulevec.errors import RulevecError, warn
from rulevec.model.canvas import draw_placement, extent, longest_side
from rulevec.model.samples import Sample, place
from rulevec.model.variant_rows import VariantRows
from rulevec.seeds import Draws, stream
from rulevec.tasks.derived import Derivation, draw_derivations
from rulevec.tasks.grid import Grid
from rulevec.tasks.sets import load_tasks
from rulevec.tasks.task import TaskSet
from rulevec.tasks.variants import Variant, draw_variants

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
            train, test = (
                [
                    (p.input, p.output)
                    for p in pairs
                    if p.output and max(*p.input.shape, *p.output.shape) <= limit
                ]
                for pairs in (task.train, task.test)
            )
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


def batch(corpus: Corpus, recipe: Recipe, step: int) -> list[Sample]:
    """The next pairs of shuffled epochs. A task has rows for its variants, then derived rules."""
    draws, rows, limit = (
        Draws(stream(recipe.seed, "batch", step)),
        recipe.rows,
        longest_side(recipe.canvas),
    )
    samples, integers = [], draws.integers
    variant: Variant | Derivation
    for index in _indices(recipe.seed, len(corpus.examples), step * recipe.batch, recipe.batch):
        x, y, task = corpus.examples[index]
        count = len(corpus.variants[task])
        number = 1 + integers(count - 1) if count > 1 and draws.random() >= _IDENTITY_SHARE else 0
        variant, shape = corpus.variants[task][number], extent(x.shape, y.shape)
        shape = shape[::-1] if variant.transpose else shape
        if recipe.derived and draws.random() < _DERIVED_SHARE:
            derived = corpus.derivations[task][chosen := integers(recipe.derived)]
            if max(grown := derived.extent(x.shape, y.shape)) <= limit:
                x, y = (y, x) if derived.swaps else (x, y)
                variant, shape, number = derived, grown, recipe.variants + chosen
        placement = draw_placement(integers, shape, recipe.canvas, recipe.max_scale)
        samples.append(Sample(x, y, placement, task * rows + number, variant))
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
