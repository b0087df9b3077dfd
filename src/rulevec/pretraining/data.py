"""The pairs to learn from, and each step's batch as a function of the step alone."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rulevec.errors import RulevecError, warn
from rulevec.family.family import Family
from rulevec.family.words import Rule
from rulevec.model.canvas import Sample, longest_side, place
from rulevec.model.model import VariantRows
from rulevec.pretraining.recipes import Recipe
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid
from rulevec.tasks.sets import load_tasks
from rulevec.tasks.task import Pair, TaskSet
from rulevec.tasks.variants import Variant, draw_variants

Example = tuple[Grid, Grid, int]  # input, output, the task's number

_IDENTITY_SHARE = 0.25  # of a task's samples; its other variants share the rest
_LARGE_SHARE = 0.1  # of the family's placements take any scale; the others save tokens at 1 or 2
_FAMILY_SIDE = 6  # few rules of the family show on smaller grids
_PLENTY = 20  # demonstrations, of which a task without test answers can spare one


@dataclass(frozen=True, kw_only=True)
class Corpus:
    ids: list[str]
    examples: list[Example]
    held_out: list[Example]
    variants: list[list[Variant]]
    """Each task's variants: as many as the recipe says, or only the identity."""
    family: Family | None
    frozen: frozenset[str]
    """The tasks whose embeddings are not trained."""
    fingerprint: str


def gather(
    sets: Sequence[TaskSet],
    repeats: Sequence[int],
    recipe: Recipe,
    known: VariantRows | None = None,
    kept: Sequence[str] = (),
    family: Family | None = None,
    *,
    new_variants: bool = True,
) -> Corpus:
    """Merge `sets` by task id. Demonstrations are learnt from; test pairs are only held out.

    A task keeps the variants that it has in `known`. The `kept` ids stay in the table even
    without pairs, and their embeddings are not trained.
    """
    limit = longest_side(recipe.canvas)
    if family and (limit < _FAMILY_SIDE or recipe.batch < 2):
        raise RulevecError(f"the family needs a canvas of {_FAMILY_SIDE + 2} and a batch of 2")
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
    ids = sorted({*ids, *kept})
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
    if family:
        digest.update(family.fingerprint())

    def variants(id: str) -> list[Variant]:
        own = known.variants(id)[: recipe.variants] if known else []
        count = recipe.variants if new_variants and id not in kept else 1
        return own + draw_variants(id, count, recipe.seed)[len(own) :]

    return Corpus(
        ids=ids,
        examples=examples,
        held_out=[held_out[index] for index in chosen],
        variants=list(map(variants, ids)),
        family=family,
        frozen=frozenset(kept),
        fingerprint=digest.hexdigest(),
    )


def fitting_pairs(pairs: Iterable[Pair], limit: int) -> list[tuple[Grid, Grid]]:
    answered = ((pair.input, pair.output) for pair in pairs if pair.output)
    return [(x, y) for x, y in answered if max(*x.shape, *y.shape) <= limit]


def batch(corpus: Corpus, recipe: Recipe, step: int) -> list[Sample]:
    """The next pairs of shuffled epochs. A task has a row for each of its variants."""
    rng, samples = stream(recipe.seed, "batch", step), []
    size = recipe.batch - _from_family(corpus, recipe)
    for index in _indices(recipe.seed, len(corpus.examples), step * size, size):
        x, y, task = corpus.examples[index]
        count, number = len(corpus.variants[task]), 0
        if count > 1 and rng.random() >= _IDENTITY_SHARE:
            number = 1 + int(rng.integers(count - 1))
        variant = corpus.variants[task][number]
        row = task * recipe.variants + number
        samples.append(place(x, y, row, rng, recipe.canvas, recipe.max_scale, variant))
    return samples


def held_out(corpus: Corpus, recipe: Recipe) -> list[Sample]:
    rng = stream(recipe.seed, "held-out placements")
    return [
        place(x, y, task * recipe.variants, rng, recipe.canvas, recipe.max_scale)
        for x, y, task in corpus.held_out
    ]


def _from_family(corpus: Corpus, recipe: Recipe) -> int:
    """How many samples of a batch are the family's. The tasks keep at least one."""
    count = round(recipe.family_share * recipe.batch)
    return min(max(1, count), recipe.batch - 1) if corpus.family else 0


def family_batch(
    corpus: Corpus, recipe: Recipe, step: int, *, held_out: bool = False
) -> tuple[list[Sample], NDArray[np.bool_]]:  # the flags are (sample, word)
    """Newly drawn pairs of the family, and which words the rule of each one has."""
    if not (family := corpus.family):
        return [], np.zeros((0, 0), bool)
    rng, limit = stream(recipe.seed, "family", step), longest_side(recipe.canvas)
    size = recipe.held_out if held_out else _from_family(corpus, recipe)
    samples, rules = list[Sample](), list[Rule]()
    for row in range(size):
        rule, (x, y) = family.draw(rng, limit, held_out=held_out)
        scale = recipe.max_scale or (0 if rng.random() < _LARGE_SHARE else 2)
        samples.append(place(x, y, row, rng, recipe.canvas, scale))
        rules.append(rule)
    return samples, family.flags(rules)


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
