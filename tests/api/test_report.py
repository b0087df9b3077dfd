"""The report, in a real browser."""

import shutil
from types import SimpleNamespace

import pytest
from helpers import BRIEF, mirror_task, random_model

import rulevec
from rulevec import Pair, RulevecError, Task
from rulevec.cli.main import main

ODD = "</script><b id=markup>&amp; $data"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a page, and afterwards checks that it had no errors and fetched nothing."""
    page, log = browser.new_page(offline=True), SimpleNamespace(errors=[], requests=[])
    page.on("console", lambda message: log.errors.append(message.text))
    page.on("pageerror", lambda error: log.errors.append(error))
    page.on("request", lambda request: log.requests.append(request.url))

    def go(path):
        page.goto(path.as_uri())
        return page

    yield go
    assert (log.errors, len(log.requests)) == ([], 1)


@pytest.fixture(scope="module")
def compared(tiny, tmp_path_factory):
    """Two runs of `tiny` and one of another model, with answers made to fit the first run."""
    folder = tmp_path_factory.mktemp("report")
    tasks = [mirror_task(id, seed) for seed, id in enumerate(["right", "near", ODD, "other"])]
    guesses = rulevec.solve(tiny, tasks, method="embed", **BRIEF).results
    answers = [guesses[id].candidates[0][0].grid.tolist() for id in ("right", "near")]
    answers[1][0][0] = (answers[1][0][0] + 1) % 10
    for n, answer in enumerate(answers):
        tasks[n] = Task(tasks[n].id, tasks[n].train, [Pair(tasks[n].test[0].input, answer)])
    tasks.append(mirror_task("wide", side=11))
    rulevec.solve(tiny, tasks, method="embed", out=folder / "first", **BRIEF)
    rulevec.embed(tiny, tasks[2:], out=folder / "second", seed=1, **BRIEF)
    foreign = rulevec.solve(random_model(seed=1), tasks[:2], **BRIEF)
    runs = folder / "first", folder / "second", foreign
    rulevec.report(*runs, out=folder / "r.html", model=tiny, labels={ODD: ODD, "near": "x"})
    return folder / "r.html"


def test_scores_and_settings_stand_side_by_side(visit, compared):
    page = visit(compared)
    first, second, _ = page.locator("#scores > table tbody tr").all_inner_texts()
    assert "20.0% 3.6\N{EN DASH}62.4" in first
    assert "not scored" in second
    page.click("summary")
    assert "seed\t0\t1\t0" in page.locator(".differs").all_inner_texts()


def test_a_search_shows_the_task_with_its_wrong_cells_votes_curve_and_neighbours(visit, compared):
    page = visit(compared)
    page.fill("#search", " NEAR")
    assert page.inner_text("#detail h2") == "near"
    assert page.locator("#map circle.faded").count() == 3 + 4 + 2 - 1
    caption = page.locator(".attempts figcaption").first.inner_text()
    assert all(part in caption for part in ("1 wrong", "votes", "confidence"))
    assert page.locator(".curve").count() == 1 + 2
    nearest = page.locator(".neighbour .link")
    run = rulevec.load_run(compared.parent / "first")
    expected = run.neighbours(random_model().embeddings)["near"]
    assert nearest.all_inner_texts() == [neighbour.id for neighbour in expected]
    nearest.first.click()
    assert page.inner_text("#detail h2") == expected[0].id
    page.fill("#search", "wide")
    assert "failed: train[0].input is 11×11" in page.inner_text("#detail")


def test_ids_and_labels_stay_text(visit, compared):
    page = visit(compared)
    page.fill("#search", "markup")
    page.select_option("#colour", "label")
    assert page.inner_text("#detail h2") == ODD
    assert ODD in page.inner_text("#legend")
    assert page.locator("#markup").count() == 0


def test_each_backbone_has_its_own_map(visit, compared):
    page = visit(compared)
    page.select_option("#backbone", index=1)
    assert page.locator("#map > circle").count() == 2
    assert "--model" in page.inner_text("#hint")


def test_with_no_run_the_known_rules_can_be_clicked_and_zoomed(visit, tmp_path):
    assert main(["report", "--out", str(tmp_path / "atlas.html")]) == 0
    page = visit(tmp_path / "atlas.html")
    points = page.locator("#map > circle")
    assert points.count() == 400
    points.last.click()
    task = rulevec.load_tasks("arc1/train")[-1]
    assert page.inner_text("#detail h2") == task.id
    assert page.locator("#detail canvas").count() == 2 * (len(task.train + task.test) + 5)
    before = points.first.get_attribute("cx")
    page.mouse.wheel(0, -100)
    page.wait_for_selector(f'#map > circle:first-child:not([cx="{before}"])', state="attached")
    page.click("#reset")
    assert points.first.get_attribute("cx") == before


def test_a_report_replaces_nothing_but_a_page_and_needs_the_runs_own_model(compared, tmp_path):
    with pytest.raises(RulevecError, match=r"must end in \.html"):
        rulevec.report(out=tmp_path / "submission.json")
    with pytest.raises(RulevecError, match="none of the runs"):
        rulevec.report(compared.parent / "first", out=compared, model=random_model(seed=2))
