"""The report, in a real browser. Its runs are made up, so that each outcome is known."""

import csv
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import BRIEF, SHARED, mirror_task, random_model

import rulevec
from rulevec import Candidate, Grid, Neighbour, Pair, Result, RulevecError, RulevecWarning, Task
from rulevec.cli.main import main
from rulevec.runner.store import Store
from rulevec.tasks import larc
from rulevec.tasks.task import Tags
from rulevec.tools.audit.explanation import Finding
from rulevec.tools.audit.rivals import Rival
from rulevec.tools.audit.suspects import Suspect, SuspectCell
from rulevec.tools.audit_folder import FINDING
from rulevec.tools.report.copies import how_copied
from rulevec.tools.report.sources import Row
from rulevec.tools.similar.public import library_of

ODD = "=</script><b id=markup>&amp; $data, é"
EVAL = rulevec.load_tasks("arc1/eval")[:60]
TRAIN = rulevec.load_tasks("arc1/train").ids
TWO_TESTS = next(task.id for task in EVAL if len(task.test) == 2)
WORDS = dict.fromkeys(TRAIN[:30], "Look at the shapes, and then at last fill each hole") | {
    TRAIN[30]: "The colored cells are filled and reduced",
    TRAIN[31]: "Flip it, so that the red part is mirrored",
    TRAIN[32]: "A mirror image, in grey",
    TRAIN[33]: "Gravity pulls it down",
    TRAIN[34]: "A reflection of the smaller one, centered on a gray rotation",
}
LABELS = {id: f"kind {n % 49 + 1}" for n, id in enumerate(EVAL.ids)} | {ODD: "kind 1"}
KNOWN = 576
EVERY = KNOWN + len(EVAL) + 3


def made_up(run, library, tasks, solves, first_loss):
    def result(number, task):
        answers = [p.output if solves(number) and p.output else Grid([[1]]) for p in task.test]
        chance = number / 100
        ranked = [Candidate(grid=a, votes=2, log_probability=0, confidence=chance) for a in answers]
        vector = library[task.id if task.id in library else library.ids[-number]].vector
        return Result(
            task=task,
            candidates=tuple((candidate,) for candidate in ranked),
            vectors=vector[None, None],
            path=np.array([run.centre, library.vectors[0], vector]),
            losses={"embedding": [first_loss, 0.5, 0.02]},
        )

    results = {task.id: result(n, task) for n, task in enumerate(tasks)}
    return replace(run, results=results, asked=frozenset())


@pytest.fixture(scope="module")
def runs(bundled):
    """`first` solves every 2nd task and `second` every 3rd of the first 40, on equal embeddings."""
    library = library_of(bundled).embeddings
    blank = rulevec.solve(bundled, mirror_task(), method="embed", **BRIEF)
    tasks = [*EVAL, mirror_task(ODD, 1), mirror_task("unscored", 2).without_answers()]
    first = made_up(blank, library, tasks, lambda n: n % 2 == 0, 1.17)
    mirror = bundled.embeddings["67a3c6ac"].chain[None]
    first.results["unscored"] = replace(first.results["unscored"], vectors=mirror)
    first.results["wide"] = Result(task=mirror_task("wide"), error="too wide")
    second = replace(blank, settings=blank.settings | {"seed": 1})
    return first, made_up(second, library, tasks[:40], lambda n: n % 3 == 0, 30.0)


@pytest.fixture(scope="module")
def compared(runs, tmp_path_factory):
    """Those two, a run of another backbone that only embeds, and a submission."""
    path = tmp_path_factory.mktemp("report") / "report.html"
    foreign = rulevec.embed(random_model(), [mirror_task(ODD, 1), mirror_task("wide")], **BRIEF)
    submission = {t.id: [{"attempt_1": p.output.tolist()} for p in t.test] for t in EVAL[:10]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(larc, "descriptions", lambda: WORDS)
        rulevec.report(*runs, foreign, submission, out=path, labels=LABELS)
    return path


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
    log, pages = SimpleNamespace(errors=[], requests=[]), []

    def go(path, view="", *, width=1400, height=900, **options):
        page = browser.new_page(
            offline=True, viewport={"width": width, "height": height}, **options
        )
        page.set_default_timeout(10_000)
        page.on("console", lambda message: log.errors.append(message.text))
        page.on("pageerror", lambda error: log.errors.append(error))
        page.on("request", lambda request: log.requests.append(request.url))
        page.goto(f"{path.as_uri()}#{view}")
        pages.append(opened(page))
        return page

    yield go
    for page in pages:
        page.close()
    assert log.errors == []
    assert all(url.startswith("file:") and ".html" in url for url in log.requests)


def opened(page):
    page.wait_for_selector("#place:not(:empty)", state="attached")
    return page


def listed(page):
    return page.locator(".task td:first-child").all_text_contents()


def title(page):
    return page.inner_text("#title")


def dot(page, id):
    return page.locator(f'#map [data-task="{id}"]')


def lit(page):
    return [path.get_attribute("data-task") for path in page.locator(".matches path").all()]


def tooltip(path):
    path.dispatch_event("pointerenter")
    return path.text_content()


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def view_of_map(page):
    return page.evaluate("({...d3.zoomTransform(document.getElementById('map'))})")


def wheel(page, at, amount):
    before = view_of_map(page)["k"]
    page.mouse.move(*at)
    page.mouse.wheel(0, amount)
    page.wait_for_function(
        "k => d3.zoomTransform(document.getElementById('map')).k !== k", arg=before
    )


def is_inside(inner, outer):
    (x, y), box = middle(inner), outer.bounding_box()
    return 0 <= x - box["x"] <= box["width"] and 0 <= y - box["y"] <= box["height"]


def test_a_comparison_leads_with_the_shared_tasks_and_each_count_is_a_link(visit, compared, runs):
    page, tried = visit(compared), [result.task for result in runs[0].results.values()]
    headings, *lines = page.locator("#comparisons tbody").first.locator("tr").all()
    names = headings.locator("th").all_inner_texts()
    assert names[1:3] + names[-2:] == ["run 1", "run 2", "only run 1 solves", "only run 2 solves"]
    for line, attempted in zip(lines, (True, False), strict=True):
        expected = rulevec.compare(*runs, tried, attempted=attempted)
        cells = line.locator("td").all_inner_texts()
        assert cells[0] == (
            "40 tasks that both tried" if attempted else "62 tasks that either tried"
        )
        assert cells[3].startswith(f"+{expected.difference.value:.1f} ")
        assert float(cells[4].split()[-1]) == pytest.approx(expected.p_value, abs=1e-3)
        assert cells[4].startswith("not significant") == attempted == (expected.p_value > 0.05)
        scored, *alone = line.locator("a").all()
        scored.click()
        assert len(listed(page)) == expected.tasks
        for link, only in zip(alone, (expected.only_a, expected.only_b), strict=True):
            link.click()
            assert (tuple(listed(page)), title(page)) == (only, only[0])
    page.click("#clear")
    assert page.inner_text("#count") == f"{EVERY} tasks"


def test_own_scores_labels_and_settings_are_a_click_away(visit, compared):
    page = visit(compared)
    for summary in page.locator("summary").all():
        summary.click()
    first, _, foreign, _ = page.locator("#totals tr:has(td)").all_inner_texts()
    assert "62 scored of 63\t50.0%" in first
    assert "not scored" in foreign
    assert "seed\t0\t1\t0" in page.locator("#differing tr").all_inner_texts()
    assert "seed" not in page.inner_text("#settings")
    counts = page.locator("#other tr:has(td)").first.locator("td").all_inner_texts()[1:]
    assert [cell.partition(" on ")[2] for cell in counts] == [
        "62 tasks",
        "40 tasks",
        "",
        "10 tasks",
    ]
    labels = page.locator("#labels tr:has(td)").all_inner_texts()
    assert [line.split("\t")[0] for line in labels] == [f"kind {n}" for n in range(1, 11)]
    assert [cell.split("%")[0] for cell in labels[2].split("\t")[1:]] == ["100.0", "0.0", "100.0"]


def test_the_table_filters_sorts_turns_and_lights_the_map(visit, compared):
    page = visit(compared)
    page.get_by_label("Filter by run 1").select_option("not solved")
    assert listed(page) == [*EVAL.ids[1::2], "wide"]
    page.get_by_label("run 1 confidence, min").fill("0.55")
    for _ in range(2):
        page.get_by_title("Sort by run 1 confidence").click()
    expected = [EVAL.ids[n] for n in (59, 57, 55)]
    assert listed(page) == expected
    assert set(lit(page)) == set(expected)
    page.locator(".task").first.click()
    for control, id in zip(("#next", "#previous"), (1, 0), strict=True):
        page.click(control)
        assert title(page) == page.inner_text(".task[aria-current] a") == expected[id]
    page.keyboard.press("j")
    assert (title(page), page.inner_text("#place")) == (expected[1], "2 of 3")
    page.click("#clear")
    page.get_by_label("Filter by set").select_option("other")
    assert sorted(listed(page)) == [ODD, "unscored", "wide"]


def test_the_table_draws_more_rows_as_it_is_scrolled_or_as_a_task_needs(visit, compared):
    page = visit(compared)
    page.locator(".task").last.scroll_into_view_if_needed()
    page.locator(".task").nth(150).wait_for(state="attached")
    page = visit(compared, f"task={TRAIN[-1]}")
    assert len(listed(page)) == EVERY
    assert is_inside(page.locator(".task[aria-current] a"), page.locator("#scroller"))


def test_the_csv_holds_the_selection_and_ids_stay_text(visit, compared):
    page = visit(compared, "set=other&sort=id")
    with page.expect_download() as download:
        page.click("#csv")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        odd, unscored, wide = csv.DictReader(file)
    assert (odd["task"], odd["run 1 confidence"], odd["label"]) == (f"'{ODD}", "0.6", "kind 1")
    assert [row["run 1"] for row in (odd, unscored, wide)] == ["solved", "not scored", "failed"]
    assert wide["run 2"] == "not tried"
    page.fill("#search", "markup")
    page.press("#search", "Enter")
    page.reload()
    opened(page)
    assert (title(page), page.locator("#markup").count()) == (ODD, 0)


def test_the_address_holds_the_view_through_links_reload_back_and_forward(visit, compared):
    def view():
        controls = page.locator("main :is(input, select)")
        values = controls.evaluate_all("all => all.map(each => [each.value, each.checked])")
        return values, title(page), listed(page), page.inner_html("#legend"), page.url

    page = visit(compared)
    steps = [
        lambda: page.locator("#search").press_sequentially("kind"),
        lambda: page.locator(".task").nth(3).click(),
        lambda: page.select_option("#colour", "label"),
        lambda: page.get_by_label("Filter by run 2").select_option("solved"),
        lambda: page.get_by_label("run 2", exact=True).uncheck(),
    ]
    views = [view()]
    for step in steps:
        step()
        views.append(view())
    assert len({url for *_, url in views}) == len(views)
    page.reload()
    opened(page)
    assert view() == views[-1]
    for move, expected in [
        *((page.go_back, v) for v in views[-2::-1]),
        *((page.go_forward, v) for v in views[1:]),
    ]:
        move()
        assert view() == expected
    page = visit(compared, page.url.partition("#")[2])
    assert view() == views[-1]


def test_a_stale_address_says_so_and_hides_nothing(visit, compared):
    page = visit(compared, "task=gone&label=gone&colour=gone&map=gone&sort=gone&min:similarity=x")
    assert "no such task" in page.inner_text("#detail")
    assert page.inner_text("#count") == f"{EVERY} tasks"


@pytest.mark.parametrize("width", [1400, 390])
def test_an_opened_neighbour_has_its_title_in_view_and_the_focus(
    visit, compared, runs, bundled, width
):
    page = visit(compared, f"task={TWO_TESTS}", width=width)
    nearest = page.locator(".neighbour a")
    expected = [each.id for each in rulevec.similar(bundled, runs[0])[TWO_TESTS]]
    assert nearest.all_inner_texts() == expected
    nearest.last.click()
    assert (title(page), page.evaluate("document.activeElement.id")) == (expected[-1], "title")
    assert (
        0
        <= page.locator("#title").bounding_box()["y"]
        < page.locator("#about").bounding_box()["y"]
        < 800
    )


def test_a_search_finds_words_and_ids_with_snippets_and_leaves_the_open_task(visit, compared):
    page = visit(compared, "task=wide")
    page.fill("#search", "fill")
    assert listed(page) == list(TRAIN[:31])
    assert page.locator(".snippet mark").all_inner_texts() == [*["fill"] * 30, "filled"]
    assert (
        page.locator(".snippet").first.inner_text() == "… shapes, and then at last fill each hole"
    )
    assert sorted(lit(page)) == listed(page)
    for query, found in {"mirror flip": TRAIN[31], " RED": TRAIN[31], "grav": TRAIN[33]}.items():
        page.fill("#search", query)
        assert listed(page) == [found]
    page.fill("#search", "")
    page.locator("#search").press_sequentially("gravity")
    assert (title(page), listed(page)) == ("wide", [TRAIN[33]])
    page.fill("#search", "arc1/eval:0692e18c")
    assert (title(page), listed(page)) == ("0692e18c", ["0692e18c"])
    page.fill("#search", "")
    assert title(page) == "0692e18c"


def test_a_search_finds_other_spellings_and_forms_of_a_word(visit, compared):
    page = visit(compared)
    wanted = dict.fromkeys(["centre", "small", "reflect", "rotate", "smallest centres"], (34,))
    for query, found in (wanted | {"colour": (30,), "grey": (32, 34), "gray": (32, 34)}).items():
        page.fill("#search", query)
        assert listed(page) == [TRAIN[n] for n in found]
    assert page.locator(".snippet mark").all_inner_texts() == ["grey", "gray"]


def test_pasted_ids_are_found_and_a_filter_that_hides_one_is_named(visit, compared):
    page, (a, b) = visit(compared), EVAL.ids[2:4]
    for query, found in {f"{a}.json": [a], f"data/{b}.json": [b], f"{a}, {b}": [a, b]}.items():
        page.fill("#search", query)
        assert listed(page) == found
    page.get_by_label("Filter by run 1").select_option("solved")
    page.fill("#search", b)
    assert page.inner_text("#filtered").startswith(
        "1 match is hidden by the filters. Filters: run 1: solved."
    )
    page.click("#filtered a")
    assert listed(page) == [b]


def test_typing_a_whole_id_opens_its_task_and_spaces_separate_ids(visit, compared):
    page, (a, b) = visit(compared, "task=wide"), EVAL.ids[2:4]
    page.locator("#search").press_sequentially(a[:-1])
    assert title(page) == "wide"
    page.keyboard.type(a[-1])
    assert (title(page), listed(page)) == (a, [a])
    page.keyboard.type(f" {b}")
    assert (title(page), listed(page)) == (a, [a, b])
    page.fill("#search", ODD)
    assert title(page) == ODD


@pytest.mark.parametrize(
    "control",
    [
        "[title='Sort by run 1 confidence']",
        "#clear",
        ".neighbour:has-text('arc1/train') a >> nth=0",
    ],
)
def test_next_and_previous_go_one_step_from_the_number_shown(visit, compared, control):
    page = visit(compared, f"task={TRAIN[17]}&q=arc1/train&sort=-id")
    for button, step in (("#next", 1), ("#previous", -1)):
        if page.locator(control).is_visible():
            page.click(control)
        number, _, count = page.inner_text("#place").partition(" of ")
        page.click(button)
        assert page.inner_text("#place") == f"{int(number) + step} of {count}"


def test_from_a_task_that_is_not_listed_next_goes_on_after_the_row_that_was_left(visit, compared):
    page = visit(compared, f"task={EVAL.ids[5]}&set=arc1/eval")
    for control in ("#next", "#previous"):
        for _ in range(2):
            page.locator(".neighbour a").first.click()
        assert page.inner_text("#place") == "not in the table"
        page.click(control)
        assert title(page) == EVAL.ids[6]


def test_an_id_keeps_to_one_line_on_a_phone_and_the_similarity_is_in_view(visit, compared):
    for view in (f"task={TRAIN[-1]}", f"task={TRAIN[-1]}&q=gravity"):
        assert visit(compared, view, width=390).locator("#title").bounding_box()["height"] < 30
    page = visit(compared, width=1280, height=800)
    cell = page.locator('.task [data-column="similarity"]').first.bounding_box()
    table = page.locator("#scroller").bounding_box()
    assert cell["x"] + cell["width"] <= table["x"] + table["width"]


def test_a_link_to_a_task_shows_it_in_a_narrow_window(visit, compared):
    assert 0 <= visit(compared, "task=wide", width=900).locator("#title").bounding_box()["y"] < 200


def test_the_table_can_take_the_maps_room_and_gives_each_match_its_reason(visit, compared):
    def in_view():
        return sum(is_inside(row, page.locator("#scroller")) for row in page.locator(".task").all())

    page = visit(compared, "q=fill", width=1280, height=800)
    before = in_view()
    page.click("#room")
    assert in_view() > 2 * before
    page.fill("#search", "kind 17")
    assert page.locator(".snippet").all_inner_texts() == ["label: kind 17"]
    page.reload()
    opened(page).click("#room")
    page.locator(".matches path").first.click()
    assert title(page) == EVAL.ids[16]


def test_the_keyboard_reaches_the_search_and_the_task_by_one_key_each(visit, compared):
    page = visit(compared)
    page.keyboard.type("/gravity")
    assert (page.input_value("#search"), listed(page)) == ("gravity", [TRAIN[33]])
    page.keyboard.press("Escape")
    page.keyboard.type("jt")
    assert (title(page), page.evaluate("document.activeElement.id")) == (TRAIN[33], "title")


def test_a_choice_in_one_legend_replaces_that_in_another(visit, compared):
    page = visit(compared, "colour=label")
    page.locator("#legend button").first.click()
    page.select_option("#colour", "set")
    page.locator("#legend button", has_text="arc1/train").click()
    assert page.inner_text("#count") == f"400 of {EVERY} tasks"


@pytest.fixture(scope="module")
def tagged(runs, tmp_path_factory):
    """Two runs that differ in a loss alone, with many tags, and more tasks than they hold."""
    path, (first, _) = tmp_path_factory.mktemp("report") / "report.html", runs
    sure = Candidate(grid=Grid([[1]]), votes=2, log_probability=0, confidence=0.0248)
    results = {EVAL.ids[0]: replace(first.results[EVAL.ids[0]], candidates=((sure,),))}
    results = {id: replace(each, steps_left_out=3) for id, each in results.items()}
    both = [replace(first, results=results, custom=own) for own in ({}, {"loss": "focal 12ab"})]
    tags = {id: Tags([f"a tag {n % 132}", f"common {n % 2}"]) for n, id in enumerate(TRAIN)}
    submission = {EVAL.ids[1]: [{"attempt_1": [[1]]}] * len(EVAL[1].test)}
    rulevec.report(*both, submission, out=path, labels=tags, tasks=EVAL)
    return path


def test_what_differs_comes_first_and_only_tried_tasks_have_rows(visit, tagged):
    page = visit(tagged)
    first = page.locator("#scores > *").first.inner_text()
    assert first == "run 1, run 2: they differ in loss (not set; focal 12ab)."
    assert page.inner_text("#count") == f"{KNOWN + 2} tasks"
    assert "run 1: A time limit left out steps of 1 task." in page.inner_text("#scores")
    assert "confidence 0.02" in page.inner_text("#detail")


def test_the_legend_holds_the_colours_on_the_map(visit, tagged):
    page = visit(tagged, "colour=label")
    assert page.locator("#legend > *").all_inner_texts() == ["common 0", "common 1", "(no label)"]
    page.get_by_label("Filter by label").select_option("a tag 7")
    assert page.inner_text("#legend [aria-pressed=true]") == "a tag 7"


@pytest.mark.parametrize("height", [800, 1400])
def test_fifty_labels_are_in_the_window_or_a_button_leads_to_the_rest(visit, compared, height):
    page = visit(compared, "colour=label", width=1280, height=height)
    legend, rest, entries = page.locator("#legend"), page.locator("#rest"), "#legend button"
    box = page.locator("#key").bounding_box()
    assert box["y"] + box["height"] <= height
    assert rest.is_visible() != is_inside(page.locator(entries).last, legend)
    if rest.is_visible():
        rest.click()
        assert is_inside(page.locator(entries).last, legend)


def test_a_lit_dot_is_never_under_a_faded_one(visit, compared):
    page = visit(compared, "q=fill", width=390)
    page.locator("#map").scroll_into_view_if_needed()
    layers = page.locator("#lit path").evaluate_all("""dots => dots.map(dot => {
        const {x, y, width, height} = dot.getBoundingClientRect();
        return document.elementsFromPoint(x + width / 2, y + height / 2)
            .filter(each => each.matches('path')).map(each => each.parentNode.id);
    })""")
    assert {found[0] for found in layers} == {"lit"}
    assert any("faded" in found for found in layers)
    last = page.locator("#lit path").last
    id = last.get_attribute("data-task")
    page.mouse.click(*middle(last))
    assert title(page) == id


def test_a_legend_is_whole_distinct_in_natural_order_and_a_filter(visit, compared):
    page = visit(compared, "colour=label")
    entries = page.locator("#legend button")
    assert entries.all_inner_texts() == [*(f"kind {n}" for n in range(1, 50)), "(no label)"]
    looks = entries.locator("path").evaluate_all(
        "all => all.map(each => getComputedStyle(each).fill + each.getAttribute('d'))"
    )
    assert len(set(looks)) == 50
    entries.nth(9).click()
    assert listed(page) == [EVAL.ids[9], EVAL.ids[58]]
    assert "kind 10" in tooltip(dot(page, EVAL.ids[9]).first)
    entries.nth(9).click()
    assert page.inner_text("#count") == f"{EVERY} tasks"


def test_runs_that_share_an_embedding_both_show_and_unticked_leave_no_ring(visit, compared):
    page = visit(compared, f"task={EVAL.ids[2]}")
    halves = dot(page, EVAL.ids[2]).all()
    assert [tooltip(half).split(" · ")[1] for half in halves] == [
        "run 1: solved",
        "run 2: not solved",
    ]
    assert middle(halves[0])[0] < middle(halves[1])[0] - 3
    assert halves[0].get_attribute("fill") != halves[1].get_attribute("fill")
    assert len(page.get_attribute(".way", "points").split()) == 3
    for box in page.locator("#shown input").all():
        box.uncheck()
    assert page.locator("#marks *, #links *").count() == 0
    assert page.locator("#map path").count() == KNOWN


def test_zooming_is_gradual_and_bounded_and_a_drag_opens_nothing(visit, compared):
    page = visit(compared, "task=wide")
    grip = middle(dot(page, EVAL.ids[50]))
    for _ in range(10):  # a trackpad sends many small steps
        wheel(page, grip, -3)
    assert 1 < view_of_map(page)["k"] < 1.1
    wheel(page, grip, -1500)
    before = view_of_map(page)
    page.mouse.down()
    page.mouse.move(grip[0] + 20, grip[1] + 10, steps=3)
    page.mouse.up()
    assert (title(page), view_of_map(page)["x"]) == ("wide", pytest.approx(before["x"] + 20, abs=1))
    far = next(id for id in TRAIN if not is_inside(dot(page, id), page.locator("#map")))
    page.fill("#search", far)
    assert is_inside(dot(page, far), page.locator("#map"))
    assert view_of_map(page)["k"] == before["k"]
    box = page.locator("#map").bounding_box()
    wheel(page, (box["x"] + 5, box["y"] + 5), 5000)
    assert view_of_map(page) == pytest.approx({"k": 1, "x": 0, "y": 0})


def test_on_a_phone_scores_are_whole_a_pinch_zooms_and_a_swipe_scrolls(visit, compared):
    page = visit(compared, width=390, has_touch=True, is_mobile=True)
    edges = page.locator("#comparisons td > span").evaluate_all(
        "all => all.map(each => each.getBoundingClientRect().right)"
    )
    assert max(*edges, page.evaluate("document.documentElement.scrollWidth")) <= 390
    page.locator("#map").scroll_into_view_if_needed()
    (x, y), top = middle(page.locator("#map")), page.evaluate("scrollY")
    session = page.context.new_cdp_session(page)

    def gesture(fingers):
        for step in range(9):
            points = [{"x": x + dx * (1 + step), "y": y + dy * step} for dx, dy in fingers]
            kind = "touchMove" if step else "touchStart"
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    gesture([(-12, 0), (12, 0)])
    zoomed = view_of_map(page)
    assert (zoomed["k"] > 2, page.evaluate("scrollY")) == (True, top)
    gesture([(0, -15)])
    page.wait_for_function("top => scrollY > top + 50", arg=top)
    assert view_of_map(page) == zoomed


def test_the_panel_names_attempts_by_test_and_draws_curves_on_one_scale(visit, compared):
    page = visit(compared, f"task={TWO_TESTS}&q=gravity")
    names = [text.split(":")[0] for text in page.locator(".attempts figcaption").all_inner_texts()]
    assert names[:4] == ["test 0, attempt 1", "test 1, attempt 1"] * 2
    scales = [curve.locator("text").all_text_contents() for curve in page.locator(".curve").all()]
    assert scales == [["100", "10", "1", "0.1", "0.01"]] * 2
    assert "loss from 1.17 to 0.02" in page.inner_text("#detail")
    assert page.inner_text("#about").startswith(
        f"Set: arc1/eval, arc2/train · Label: {LABELS[TWO_TESTS]} · Familiarity to taught-10m: 0."
    )
    for id in page.locator(".neighbour a").all_inner_texts():
        assert page.locator(f'#near [data-task="{id}"]').count() == 1
    assert "failed: too wide" in visit(compared, "task=wide").inner_text("#detail")


def test_each_backbone_has_its_own_map(visit, compared):
    page = visit(compared)
    page.select_option("#backbone", index=1)
    assert page.locator("#map path").count() == 2
    assert "--model" in page.inner_text("#hint")


def test_without_runs_no_control_is_useless(visit, tmp_path):
    rulevec.report(out=tmp_path / "atlas.html", model=random_model())
    page = visit(tmp_path / "atlas.html")
    controls = page.locator(":is(select, input, button, summary):visible:enabled")
    names = controls.evaluate_all("all => all.map(each => each.ariaLabel ?? each.innerText)")
    assert names == [
        *("Search", "Hide the map", "Save as CSV", "task", "set", "nearest", "similarity"),
        *("similarity, min", "similarity, max", "Next"),
    ]
    assert "--training" in page.inner_text("#detail")


def test_an_audit_is_shown_among_the_library_with_its_rivals_and_suspects(
    visit, tiny, cache, tmp_path
):
    task, known = mirror_task("mine", 5), [mirror_task("one", 0), mirror_task("two", 1)]
    rulevec.save_pack(known, cache / "mini-arc.pack")
    rulevec.build_library(tiny, sets=["mini-arc"], embed_steps=2, views=2)
    first = [Task("copy", known[0].train), mirror_task("withdrawn", 6)]
    clean = rulevec.audit(tiny, first, out=tmp_path / "audit")["copy"]
    near, grid = Neighbour(id="a", similarity=0.5), task.test[0].input
    rivals = [Rival(test=0, input=grid, grid=Grid([[n]]), votes=2, nearest=near) for n in (1, 2)]
    suspect = Suspect(demonstration=1, cells=(SuspectCell(row=0, column=2, given=1, expected=2),))
    flawed = replace(clean.explanation, rivals=tuple(rivals), suspects=(suspect,))
    vectors = tiny.embeddings.vectors[None, :1]
    task = task.without_answers()
    rulevec.audit(
        tiny, [mirror_task("unsure", 7), Task("copy", known[0].train), task], out=tmp_path / "audit"
    )
    Store(tmp_path / "audit", FINDING).keep(Finding(task=task, vectors=vectors, explanation=flawed))
    rulevec.report(tmp_path / "audit", out=tmp_path / "audit.html", model=tiny)
    page = visit(tmp_path / "audit.html")
    assert listed(page) == ["copy", "mine", "unsure", "one", "two"]
    assert page.locator("#detail h3").first.inner_text() == "audit needs a look: public copy"
    for words in ("a copy of mini-arc:one", "Replace the task", "suspect cells: unchecked"):
        assert words in page.inner_text("#detail")
    assert {"needs a look", "partly unchecked"} <= set(page.inner_text("#legend").splitlines())
    assert page.locator(".way").count() == 1
    assert page.locator(".neighbour a").first.inner_text() == "one"
    page.get_by_role("link", name="ambiguous: 1").click()
    assert (listed(page), page.locator(".rivals canvas").count()) == (["mine"], 2)
    assert str(suspect) in page.inner_text("#detail")
    assert page.get_by_role("img", name="1 cell marked").count() == 1
    with pytest.raises(RulevecError, match="audited with another model"):
        rulevec.report(tmp_path / "audit", out=tmp_path / "audit.html")


def test_a_copy_is_shown_beside_its_original_with_how_it_was_made(visit, tiny, tmp_path):
    """The model has no library, so the public original is not among its known rules."""
    public, own = rulevec.load_tasks("arc1/train")["d037b0a7"], mirror_task("own", 3, side=5)
    colours = np.array([0, 1, 3, 2, *range(4, 10)])

    def copy(id, task, change):
        return Task(id, [Pair(*(change(np.array(g)) for g in p.grids)) for p in task.train[::-1]])

    tasks = [copy("turned", public, lambda g: colours[np.rot90(g, -1)]), own]
    tasks.append(copy("flipped", own, np.flipud))
    with pytest.warns(RulevecWarning, match="no library"):
        rulevec.audit(tiny, tasks, out=tmp_path / "audit", embed_steps=1, views=1)
    with pytest.warns(RulevecWarning, match="no library"):
        rulevec.report(tmp_path / "audit", out=tmp_path / "audit.html", model=tiny)
    page = visit(tmp_path / "audit.html", "task=flipped", width=390)
    assert "pairs of it, mirrored top to bottom." in page.inner_text(".original")
    assert page.inner_text(".neighbour figcaption >> nth=0").startswith("own similarity")
    page.fill("#search", "turned")
    how = "3 pairs of it, turned a quarter clockwise and recoloured: 2 → 3, 3 → 2."
    assert how in page.inner_text(".original")
    left, right = page.locator(".beside").first.locator("figure").all()
    assert (left.inner_text()[:19], middle(left)[1]) == ("train 2 of d037b0a7", middle(right)[1])
    page.click(".original a")
    assert (title(page), page.locator("#detail canvas").count()) == (public.id, 8)


@pytest.mark.parametrize("number", range(8))
def test_each_symmetry_of_a_copy_has_its_right_name(number):
    name, change = [
        ("", np.array),
        ("mirrored left to right", np.fliplr),
        ("mirrored top to bottom", np.flipud),
        ("turned a quarter anticlockwise", np.rot90),
        ("turned by half a turn", lambda g: np.rot90(g, 2)),
        ("turned a quarter clockwise", lambda g: np.rot90(g, 3)),
        ("mirrored along the main diagonal", np.transpose),
        ("mirrored along the other diagonal", lambda g: np.rot90(g, 2).T),
    ][number]
    grid = np.arange(6).reshape(2, 3)
    copy, original = (
        Row(number=0, id="", task=Task("a", [Pair(g, g)])) for g in (change(grid), grid)
    )
    assert how_copied(copy, original).items() >= {"turn": name}.items()


def test_submissions_alone_have_their_own_tasks_and_no_map(visit, tmp_path):
    submission = {t.id: [{"attempt_1": p.output.tolist()} for p in t.test] for t in EVAL[:3]}
    rulevec.report(submission, out=tmp_path / "page.html", tasks=EVAL)
    page = visit(tmp_path / "page.html")
    assert listed(page) == list(EVAL.ids[:3])
    assert page.locator(":is(#map, #room, #colour):visible").count() == 0


def test_the_command_maps_public_sets_and_takes_a_submission_with_its_tasks(visit, tmp_path):
    task, path = rulevec.load_tasks("arc2/eval")[0], tmp_path / "page.html"
    (tmp_path / "theirs.json").write_text(f'{{"{task.id}": [{{"attempt_1": [[1]]}}]}}')
    command = ["report", str(tmp_path / "theirs.json"), "--out", str(path)]
    assert main(command) == 2
    assert main([*command, "--tasks", f"arc2/eval:{task.id}", "--among", "arc2/eval"]) == 0
    page = visit(path)
    assert (page.inner_text("#count"), page.locator("#map path").count()) == ("120 tasks", 120)
    assert "test 0, attempt 1: wrong size" in page.inner_text("#detail")
    assert main(["report", "--out", str(path), "--among", "arc3"]) == 2


def test_larcs_own_descriptions_give_82_matches_for_fill(visit, tmp_path):
    if not (SHARED / "data/larc").exists():
        pytest.skip("needs LARC")
    larc.register(SHARED / "data/larc")
    rulevec.report(out=tmp_path / "atlas.html")
    assert len(listed(visit(tmp_path / "atlas.html", "q=fill"))) == 82


def test_a_report_replaces_nothing_but_a_page_and_needs_the_runs_own_model(runs, tmp_path):
    with pytest.raises(RulevecError, match=r"must end in \.html"):
        rulevec.report(out=tmp_path / "submission.json")
    with pytest.raises(RulevecError, match="none of the runs"):
        rulevec.report(runs[0], out=tmp_path / "report.html", model=random_model(seed=2))


def test_a_rule_in_words_is_shown_and_can_be_searched_for(visit, compared):
    page = visit(compared, "task=unscored")
    assert page.inner_text("#rule") == "In words: Mirror left to right"
    page.fill("#search", "mirror left right")
    assert "unscored" in listed(page)
    assert not visit(compared, f"task={EVAL.ids[0]}").locator("#rule").count()


def test_the_table_sorts_and_the_map_colours_by_familiarity(visit, compared, bundled):
    page, values = (
        visit(compared, "sort=familiarity&colour=familiarity"),
        rulevec.familiarity(bundled, EVAL),
    )
    order = [values[id] for id in listed(page) if id in values]
    assert (order, len(order) > 20) == (sorted(order), True)
    assert {"0.0 to 0.2", "not measured"} <= set(page.inner_text("#legend").splitlines())


def test_a_report_finds_the_familiarity_of_other_tasks_only_on_request(visit, tiny, tmp_path):
    run = rulevec.embed(tiny, mirror_task(), **BRIEF)
    for by in (None, "familiarity"):
        rulevec.report(run, out=tmp_path / f"{by}.html", model=tiny, by=by)
        about = visit(tmp_path / f"{by}.html", "task=mirror").inner_text("#about")
        assert ("Familiarity to random" in about) == bool(by)
