"""The rules in words that a library holds, so that a search for them need not run again."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rulevec.family.search import Description
from rulevec.model.embeddings import Vectors
from rulevec.model.model import Model
from rulevec.tasks.task import Task, TaskSet
from rulevec.tools.similar.library import Library, Words
from rulevec.tools.wording import describer


def with_words(library: Library, model: Model, tasks: TaskSet) -> Library:
    """Search for each task's words, from its vector in the library."""
    describe, summaries = describer(model), []
    for id, _, summary in library.entries():
        found = describe(tasks[id], library.embeddings[id].vector)
        words = Words(found.words, found.other_words, _tests(tasks[id]) if found.words else None)
        summaries.append(replace(summary, words=words))
    return replace(library, summaries=summaries)


def stored_words(library: Library | None, task: Task) -> Description | None:
    """Whether a second sentence disagrees depends on the test inputs, so these must match too."""
    summary = library.summary_of(task) if library else None
    if summary and summary.words and summary.words.tests in (None, _tests(task)):
        return Description(summary.words.words, summary.words.other_words)
    return None


def descriptions(
    model: Model, library: Library | None, fits: Mapping[str, tuple[Task, Vectors]]
) -> dict[str, Description]:
    """Take the library's words for its own fits, and search from any other vector."""
    describe, found = describer(model), {}
    for id, (task, vector) in fits.items():
        own = library.fit_of(task) if library else None
        is_own = own and own.vectors is not None and np.array_equal(own.vectors[0, -1], vector)
        found[id] = (is_own and stored_words(library, task)) or describe(task, vector)
    return found


def _tests(task: Task) -> str:
    inputs = sorted((pair.input.shape, pair.input.cells) for pair in task.test)
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
