"""What the commands show: a task, its attempts, its neighbours, scores."""

from collections.abc import Iterable, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from rulevec.analysis.scores import Scores, solved
from rulevec.pictures.terminal import Figure, Gallery, plain
from rulevec.results.embeddings import Neighbour
from rulevec.results.run import Result, Run
from rulevec.results.votes import Candidate
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Pair, Task, TaskSet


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
        figures = [Figure([Text(f"test {index}")], [pair.input])]
        figures += [_attempt(n, c, views, pair.output) for n, c in enumerate(ranked[:2], 1)]
        if len(ranked) < 2:
            reason = "no other answer" if ranked else "no view drew a grid"
            figures.append(Figure([Text(f"attempt {len(ranked) + 1}"), Text(reason, "dim")], []))
        if pair.output is not None:
            figures.append(Figure([Text("answer")], [pair.output]))
        parts.append(Gallery(figures))
    return Group(*parts)


def _attempt(number: int, candidate: Candidate, views: int, answer: Grid | None) -> Figure:
    title = Text(f"attempt {number}")
    if answer is not None:
        title.append(*((" ✓ right", "green") if candidate.grid == answer else (" ✗ wrong", "red")))
    return Figure([title, Text(f"{candidate.votes} of {views} votes", "dim")], [candidate.grid])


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
    table = _table("task", "result", "votes", "nearest rule")
    for id, result in run.results.items():
        votes = ", ".join("+".join(str(c.votes) for c in r[:2]) or "0" for r in result.candidates)
        table.add_row(plain(id), _verdict(result), votes, _listed(found[id][:1]))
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
    return Group(table, Text(" ".join(notes), "dim"))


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
