"""What the commands show: a task, its attempts, its neighbours, scores."""

from collections.abc import Iterable, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from rulevec.analysis.scores import Scores, solved
from rulevec.analysis.verdicts import Explanation
from rulevec.pictures.terminal import Figure, Gallery, plain
from rulevec.results.embeddings import Neighbour
from rulevec.results.run import Result, Run
from rulevec.results.votes import Candidate
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Pair, Task, TaskSet

_VERDICTS = {
    "known": ("known rule: the frozen backbone carries it out", "green"),
    "recognised": ("recognised, but beyond the frozen backbone: try --method two-step", "yellow"),
    "unfamiliar": ("unfamiliar: neither carried out nor near known rules", "red"),
}


def task_screen(task: Task) -> RenderableType:
    figures = [
        Figure([Text(f"{part} {index}")], _grids(pair))
        for part, pairs in (("train", task.train), ("test", task.test))
        for index, pair in enumerate(pairs)
    ]
    return Group(plain(task.id, "bold"), Gallery(figures))


def attempts_screen(result: Result, views: int) -> RenderableType:
    """Each test input with its two attempts, out of `views` votes, and its answer if known."""
    parts: list[RenderableType] = [
        Text.assemble(plain(result.task.id, "bold"), "  ", _verdict(result))
    ]
    for index, (pair, ranked) in enumerate(zip(result.task.test, result.candidates, strict=False)):
        parts.append(answers_gallery(f"test {index}", pair, ranked, views))
    return Group(*parts)


def answers_gallery(title: str, pair: Pair, ranked: Sequence[Candidate], views: int) -> Gallery:
    figures = [Figure([Text(title)], [pair.input])]
    figures += [_attempt(n, c, views, pair.output) for n, c in enumerate(ranked[:2], 1)]
    if len(ranked) < 2:
        reason = "no other answer" if ranked else "no view drew a grid"
        figures.append(Figure([Text(f"attempt {len(ranked) + 1}"), Text(reason, "dim")], []))
    if pair.output is not None:
        figures.append(Figure([Text("answer")], [pair.output]))
    return Gallery(figures)


def _attempt(number: int, candidate: Candidate, views: int, answer: Grid | None) -> Figure:
    title = Text(f"attempt {number}")
    if answer is not None:
        title.append(*((" ✓ right", "green") if candidate.grid == answer else (" ✗ wrong", "red")))
    caption = [title, Text(f"{candidate.votes} of {views} votes", "dim")]
    if candidate.confidence is not None:
        caption.append(Text(f"confidence {candidate.confidence:.2f}", "dim"))
    return Figure(caption, [candidate.grid])


def _verdict(result: Result) -> Text:
    if result.error:
        return plain(f"failed: {result.error}", "red")
    outcome = solved(result)
    if outcome is None:
        return Text("not scored (no answers)", "dim")
    return Text("solved", "green") if outcome else Text("not solved", "red")


def neighbours_screen(title: str, found: Sequence[Neighbour], known: TaskSet) -> RenderableType:
    """Each neighbour, with its smallest demonstration if the task is in `known`."""
    figures = [
        Figure(
            [plain(neighbour.id), Text(f"similarity {neighbour.similarity:.2f}", "dim")],
            _smallest(known[neighbour.id]) if neighbour.id in known else [],
        )
        for neighbour in found
    ]
    return Group(plain(title, "bold"), Gallery(figures, small=True))


def _smallest(task: Task) -> list[Grid]:
    return min(map(_grids, task.train), key=lambda grids: sum(len(g.cells) for g in grids))


def _grids(pair: Pair) -> list[Grid]:
    return [pair.input] if pair.output is None else [pair.input, pair.output]


def run_table(run: Run, found: Mapping[str, Sequence[Neighbour]]) -> RenderableType:
    """One line for each task."""
    table = _table("task", "result", "votes", "confidence", "nearest rule")
    for id, result in run.results.items():
        votes = ", ".join("+".join(str(c.votes) for c in r[:2]) or "0" for r in result.candidates)
        sure = ", ".join(f"{r[0].confidence or 0:.2f}" if r else "0" for r in result.candidates)
        table.add_row(plain(id), _verdict(result), votes, sure, _listed(found[id][:1]))
    return table


def neighbours_table(found: Mapping[str, Sequence[Neighbour]]) -> RenderableType:
    table = _table("task", "nearest rules")
    for id, nearest in found.items():
        table.add_row(plain(id), _listed(nearest))
    return table


def _listed(found: Sequence[Neighbour]) -> Text:
    return plain("  ".join(f"{n.id} ({n.similarity:.2f})" for n in found))


def scores_table(scores: Scores) -> RenderableType:
    table = _table("", "task", "fractional", "pair")
    for name, row in (("pass@1", scores.pass_at_1), ("pass@2", scores.pass_at_2)):
        estimates = (row.task, row.fractional, row.pair)
        table.add_row(name, *(f"{e.value:.1f}% ({e.low:.1f}-{e.high:.1f})" for e in estimates))
    notes = [f"Tasks scored: {scores.tasks}, with 95% intervals."]
    if scores.missing:
        notes.append(f"Missing or failed, and counted as wrong: {len(scores.missing)}.")
    if scores.not_scored:
        notes.append(f"Not scored, for lack of answers: {len(scores.not_scored)}.")
    return Group(table, Text(" ".join(notes), "dim"), *seen_note(scores.seen))


def seen_note(ids: Sequence[str]) -> list[Text]:
    some = ", ".join([*ids[:5], *["…"] * (len(ids) > 5)])
    return [plain(f"The model was trained on {len(ids)} of these: {some}", "yellow")] * bool(ids)


def explanation_screen(id: str, found: Explanation, known: TaskSet) -> RenderableType:
    def tally(rights: Sequence[bool]) -> str:
        return f"{sum(rights)} of {len(rights)}" if rights else "not tried, as there is only one"

    nearest = f"{found.nearest.id}, similarity {found.nearest.similarity:.2f}"
    evidence = [
        ("demonstrations reproduced", tally(found.demonstrations)),
        ("predicted when left out", tally(found.held_out)),
        (
            "similarity between starts",
            f"{found.agreement:.2f}; {found.usual_agreement:.2f} for a known rule",
        ),
        ("nearest known rule", nearest),
        ("its distance", f"percentile {found.percentile:.0f} among known rules; 100 is farthest"),
        ("similarity to the mix below", f"{found.parts_similarity:.2f}"),
    ]
    figures = [
        Figure([plain(f"{weight:.2f} × {part}")], _smallest(known[part]) if part in known else [])
        for part, weight in found.parts.items()
    ]
    return Group(
        Text.assemble(plain(id, "bold"), "  ", _VERDICTS[found.verdict]),
        text_table(("evidence", ""), evidence),
        "",
        Gallery(figures, small=True),
    )


def text_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> RenderableType:
    table = _table(*headings)
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def _table(*headers: str) -> Table:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    return table
