"""Each step's batch, ready for the backbone. For a GPU, worker processes make them ahead."""

import gc
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset

from rulevec.engine.batches import MicroBatch
from rulevec.engine.packed import PackedPasses
from rulevec.model.canvas import Sample
from rulevec.model.passes import Passes
from rulevec.pretraining import data
from rulevec.pretraining.recipes import Recipe


class Batch(NamedTuple):
    """The samples of the tasks come first, and then those of the family."""

    rows: NDArray[np.int64]
    """The table's row for each sample of a task."""
    words: NDArray[np.bool_]  # (sample of the family, word)
    samples: list[Sample]
    """Each has its own number as its row."""
    packed: list[MicroBatch] | None = None
    """The samples as micro-batches, if a worker has made the batch. `samples` is then empty."""


def make_batch(corpus: data.Corpus, recipe: Recipe, step: int) -> Batch:
    of_tasks = data.batch(corpus, recipe, step)
    of_family, words = data.family_batch(corpus, recipe, step)
    samples = [sample._replace(row=row) for row, sample in enumerate(of_tasks + of_family)]
    return Batch(np.array([sample.row for sample in of_tasks], np.int64), words, samples)


def batches(
    corpus: data.Corpus, recipe: Recipe, passes: Passes, first: int, workers: int
) -> Iterator[Batch]:
    """Yield the batches from step `first` on. They are the same for any number of workers."""
    steps = range(first, 2**62)
    if not workers or not isinstance(passes, PackedPasses):
        return (make_batch(corpus, recipe, step) for step in steps)
    loader = DataLoader(
        _Packing(corpus, recipe, passes),
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        collate_fn=lambda batch: batch,
        worker_init_fn=lambda _: gc.freeze(),  # a forked process must not free a CUDA tensor
        multiprocessing_context="fork",  # so the workers share the corpus, and know a user's words
        generator=torch.Generator(),
    )
    return (_converted(batch, torch.from_numpy) for batch in loader)


@dataclass
class _Packing(Dataset[Batch]):
    corpus: data.Corpus
    recipe: Recipe
    passes: PackedPasses

    def __getitem__(self, step: int) -> Batch:
        """Make a batch that holds only arrays, since those cross to another process fastest."""
        batch = make_batch(self.corpus, self.recipe, step)
        packed = [replace(each, samples=[]) for each in self.passes.micro_batches([batch.samples])]
        return _converted(batch._replace(samples=[], packed=packed), torch.Tensor.numpy)


def _converted(batch: Batch, convert: Any) -> Batch:
    packed = [
        replace(x, cells=convert(x.cells), table=convert(x.table)) for x in batch.packed or ()
    ]
    return batch._replace(packed=packed)
