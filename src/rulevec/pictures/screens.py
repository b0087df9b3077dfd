"""What the commands show: a task, its attempts, its neighbours, scores."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from rulevec.analysis.audits import Audit
from rulevec.analysis.comparisons import Comparison
from rulevec.analysis.scores import Scores
from rulevec.analysis.verdicts import Explanation, Rival
from rulevec.pictures import wording
from rulevec.pictures.terminal import Figure, Gallery, plain
from rulevec.pictures.wording import smallest_pair
from rulevec.results.embeddings import Neighbour
from rulevec.results.run import Result, Run
from rulevec.results.votes import Candidate
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Pair, Task, TaskSet

TasksOf = Callable[[str | None], TaskSet]
"""The tasks of a neighbour's set."""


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
    caption = [title, Text(wording.support(candidate, views), "dim")]
    if candidate.confidence is not None:
        caption.append(Text(f"confidence {candidate.confidence:.2f}", "dim"))
    return Figure(caption, [candidate.grid])


def _verdict(result: Result) -> Text:
    return plain(*wording.outcome(result))


def neighbours_screen(title: str, found: Sequence[Neighbour], known: TasksOf) -> RenderableType:
    """Each neighbour, with its smallest demonstration if its set's tasks are at hand."""
    figures = []
    for neighbour in found:
        tasks, caption = known(neighbour.set), wording.about(neighbour)
        grids = smallest_pair(tasks[neighbour.id]) if neighbour.id in tasks else []
        figures.append(Figure([plain(neighbour.id), *(plain(c, "dim") for c in caption)], grids))
    heading = Text.assemble(plain(title, "bold"), "  ", (wording.all_distant(found), "yellow"))
    heading.rstrip()
    return Group(heading, Gallery(figures, small=True))


def _grids(pair: Pair) -> list[Grid]:
    return [pair.input] if pair.output is None else [pair.input, pair.output]


def run_table(run: Run, found: Mapping[str, Sequence[Neighbour]]) -> RenderableType:
    """One line for each task."""
    table = _table("task", "result", "votes", "confidence", "nearest rule")
    for id, result in run.results.items():
        votes = ", ".join("+".join(str(c.votes) for c in r[:2]) or "0" for r in result.candidates)
        nearest = plain(wording.listed(found[id][:1]))
        table.add_row(plain(id), _verdict(result), votes, wording.confidences(result), nearest)
    return table


def neighbours_table(found: Mapping[str, Sequence[Neighbour]]) -> RenderableType:
    rows = ((id, wording.listed(nearest)) for id, nearest in found.items())
    return text_table(("task", "nearest rules"), rows)


def scores_table(scores: Scores) -> RenderableType:
    table = text_table(wording.SCORE_HEADINGS, wording.score_rows(scores))
    labels = ["", text_table(wording.LABEL_HEADINGS, wording.label_rows(scores))] * bool(
        scores.by_label
    )
    return Group(table, Text(wording.score_notes(scores), "dim"), *seen_note(scores.seen), *labels)


def comparison_screen(found: Comparison, a: str, b: str) -> RenderableType:
    gap = found.difference
    sides = (("A", a, found.a, found.only_a), ("B", b, found.b, found.only_b))
    rows = [
        (side, name, wording.percent(score), str(len(only))) for side, name, score, only in sides
    ]
    return Group(
        text_table(("", "", f"pass@{found.k} on {found.tasks} tasks", "solved alone"), rows),
        "",
        f"A less B: {gap.value:+.1f} points "
        f"(paired 95% interval {gap.low:+.1f} to {gap.high:+.1f}).",
        f"McNemar's exact test: p = {found.p_value:.2g}.",
        Text(wording.comparison_note(found), "dim"),
        *seen_note(found.seen),
        *(plain(f"Only {side}: {', '.join(only)}") for side, _, _, only in sides if only),
    )


def seen_note(ids: Sequence[str]) -> list[Text]:
    return [plain(wording.seen(ids), "yellow")] if ids else []


def explanation_screen(id: str, found: Explanation, known: TaskSet) -> RenderableType:
    figures = [
        Figure(
            [plain(f"{weight:.2f} × {part}")], smallest_pair(known[part]) if part in known else []
        )
        for part, weight in found.parts.items()
    ]
    return Group(
        Text.assemble(plain(id, "bold"), "  ", wording.VERDICTS[found.verdict]),
        text_table(("evidence", ""), wording.evidence(found)),
        "",
        Gallery(figures, small=True),
        *[Text("Rivals: each of these rules fits all demonstrations", "bold")] * found.ambiguous,
        *(_rival(rival, known) for rival in found.rivals),
    )


def _rival(rival: Rival, known: TaskSet) -> RenderableType:
    id, figures = (
        rival.nearest.id,
        [Figure([plain(wording.rival(rival))], [rival.input, rival.grid])],
    )
    return Gallery(
        figures + ([Figure([plain(id)], smallest_pair(known[id]))] if id in known else [])
    )


def audit_screen(audits: Mapping[str, Audit]) -> RenderableType:
    """A line for each task, and below them whatever needs a look."""
    rows, notes = [], []
    for id, audit in audits.items():
        found = audit.explanation
        flags = {
            "public copy": [f"a copy of {', '.join(audit.public_copies)}"]
            * bool(audit.public_copies),
            "repeat": [f"within the set, {audit.within()}"] * bool(audit.copies_within),
            "ambiguous": [wording.open_tests(found)] if found and found.ambiguous else [],
            "suspect cells": list(map(str, found.suspects)) if found else [],
        }
        nearest = [f"{n.set}:{n.id}  {n.similarity:.2f} {n.relation}" for n in audit.nearest[:1]]
        verdict = found.verdict if found else "failed"
        rows.append((id, "".join(nearest), verdict, ", ".join(k for k in flags if flags[k])))
        notes += [plain(f"{id}: {line}") for lines in flags.values() for line in lines]
    total = f"Tasks that need a look: {sum(bool(row[-1]) for row in rows)} of {len(rows)}."
    table = text_table(("task", "nearest public rule", "verdict", "needs a look"), rows)
    return Group(table, "", *notes, Text(total, "dim"))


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
