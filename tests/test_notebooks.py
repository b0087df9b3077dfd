"""The example notebooks run, and results show as HTML in which users' text stays text."""

import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from helpers import BRIEF, FIXTURES, fit, mirror_task

import rulevec

EXAMPLES = Path(__file__).parents[1] / "examples"
HOSTILE = '<img src=x onerror="alert(1)">&amp;'


def execute(name, folder):
    """What the last line of each code cell shows, by media type."""
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    notebook = nbformat.read(EXAMPLES / name, as_version=4)
    client = nbclient.NotebookClient(
        notebook, timeout=300, resources={"metadata": {"path": folder}}
    )
    client.km = client.create_kernel_manager()
    client.km.transport, client.km.ip = "ipc", str(folder / "k")
    client.execute(cleanup_kc=True)
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return [output.data for output in outputs if output.output_type == "execute_result"]


def test_the_trace_notebook_patches_a_rule_into_another(tmp_path):
    task, fitted, traced, _, walk, blocks, patched = execute("trace.ipynb", tmp_path)
    assert all("<svg" in shown["text/html"] for shown in (task, fitted, traced, walk, patched))
    assert "67a3c6ac" in fitted["text/html"]
    assert "9: 'mirror'" in blocks["text/plain"]
    assert "0: 'mirror'" not in blocks["text/plain"]


def test_the_kaggle_notebook_writes_a_submission(tmp_path, monkeypatch):
    dataset = tmp_path / "datasets/owner/rulevec-offline"  # as Kaggle mounts it
    shutil.copytree(FIXTURES / "formats/model-2", dataset / "model")
    (dataset / "wheels").mkdir()
    (dataset / "wheels/rulevec-0-py3-none-any.whl").touch()
    tasks = {id: mirror_task(id, seed).without_answers().to_json() for seed, id in enumerate("ab")}
    (tmp_path / "arc-agi_test_challenges.json").write_text(json.dumps(tasks))
    for name, value in (
        ("INPUT", tmp_path),
        ("TIME_LIMIT", 200),
    ):
        monkeypatch.setenv(name, str(value))
    execute("kaggle.ipynb", tmp_path)
    submission = json.loads((tmp_path / "submission.json").read_text())
    assert {id: len(entry["attempt_1"]) for id, (entry,) in submission.items()} == {"a": 3, "b": 3}


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(("count", "kind"), [(2, "svg"), (60, "table")])
def test_few_tasks_are_drawn_and_many_are_listed(tiny, count, kind):
    tasks = [mirror_task(HOSTILE), mirror_task("wide", side=11)]
    tasks += [mirror_task(str(number), number) for number in range(count - 2)]
    run = rulevec.solve(tiny, tasks, method="embed", **BRIEF)
    page, nearest = Page(run), Page(run.neighbours(run.embeddings))
    assert kind in page.tags
    assert "failed: train[0].input is 11×11" in page.text
    assert ("10 more are not shown" in page.text) == (count == 60)
    for each in (page, nearest):
        assert (HOSTILE in each.text, "img" in each.tags) == (True, False)


def test_scores_fits_and_explanations_show_their_figures(tiny):
    task = mirror_task()
    scores = rulevec.score(rulevec.solve(tiny, task, **BRIEF), task)
    assert "pass@20.0% (0.0-79.3)" in Page(scores).text
    assert "embedded" in Page(rulevec.embed(tiny, task, **BRIEF)).text
    assert "reproduced by the fit0 of 3" in Page(rulevec.explain(tiny, task, **BRIEF)).text
    fitted = fit(tiny, stages=[rulevec.EmbeddingStage(name=HOSTILE)])
    assert f"{HOSTILE}: 3 steps, from {fitted.losses[HOSTILE][0]:.3g}" in Page(fitted).text
    assert "polyline" in Page(fitted).tags


def test_neighbours_are_still_a_list_and_show_the_known_tasks(bundled):
    found = bundled.embeddings.nearest(bundled.embeddings["67a3c6ac"], 2)
    assert isinstance(found, list)
    assert "67a3c6ac\nsimilarity 1.00" in Page(found).text
    assert "svg" in Page(found).tags
