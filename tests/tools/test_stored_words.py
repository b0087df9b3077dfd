"""A library keeps each task's rule in words."""

import pytest
from helpers import mirror_task

import rulevec
from rulevec import Pair, Task
from rulevec.family.search import Checker
from rulevec.tools.similar.files import read_library, shipped_library
from rulevec.tools.similar.words import stored_words
from rulevec.tools.wording import describer

ZOOM = "60c09cac"


@pytest.fixture(scope="module")
def public():
    return rulevec.load_tasks("arc1/eval")


@pytest.fixture
def tries(monkeypatch):
    seen, fits = [], Checker.fits
    monkeypatch.setattr(Checker, "fits", lambda self, rule: seen.append(rule) or fits(self, rule))
    return seen


def test_the_bundled_library_holds_what_a_search_finds_today(bundled, public):
    library, describe = shipped_library(), describer(bundled)
    assert all(summary.words for summary in library.summaries)
    for task in (public[ZOOM], public["34b99a2b"], public[0]):
        assert stored_words(library, task) == describe(task, library.embeddings[task.id].vector)


def test_a_public_task_gets_its_words_without_a_search(bundled, public, tries):
    renamed = Task("mine", public[ZOOM].train[::-1], public[ZOOM].test)
    found = rulevec.similar(bundled, [renamed, public["009d5c81"]])
    assert (found.words, tries) == ({"mine": "Zoom 2 times", "009d5c81": None}, [])


def test_other_test_inputs_or_another_fit_are_searched_anew(bundled, public, tries):
    task = public[ZOOM]
    other = Task(ZOOM, task.train, [Pair([[1, 2]])])
    assert rulevec.similar(bundled, other).words == {ZOOM: "Zoom 2 times"}
    first = len(tries)
    assert rulevec.similar(bundled, task, embed_steps=10).words == {ZOOM: "Zoom 2 times"}
    assert 0 < first < len(tries)


def test_a_built_library_holds_words_and_another_models_library_lends_none(tiny, cache, public):
    task = mirror_task(side=4)
    rulevec.save_pack([task], cache / "mini-arc.pack")
    built = read_library(rulevec.build_library(tiny, sets="mini-arc", embed_steps=1))
    assert stored_words(built, task).words == "Mirror left to right"
    assert stored_words(shipped_library("arc1-10m"), public[ZOOM]) is None
