"""Results as HTML, which a notebook shows in place of their `repr`. All text is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from rulevec.analysis.scores import Scores, solved
from rulevec.analysis.verdicts import Explanation
from rulevec.pictures import wording
from rulevec.results.embeddings import Neighbour
from rulevec.results.run import Result, Run
from rulevec.results.votes import Candidate
from rulevec.tasks import svg
from rulevec.tasks.grid import Grid
from rulevec.tasks.sets import tasks_at_hand

PICTURED = 3  # up to this many tasks or pairs are drawn
_LISTED = 50  # rows of a table
_NEIGHBOURS = 10  # that are drawn
_CELL = "text-align:left;padding-right:1em"


def run(run: Run) -> str:
    results = list(run.results.values())
    method = run.custom.get("stages", run.settings["method"])
    title = _title(f"A run by {method}, with the model {run.model}")
    if run.answers and len(results) <= PICTURED:
        return title + "".join(_attempts(result, run.views(result)) for result in results)
    rows = (
        (
            result.task.id,
            wording.outcome(result)[0] if run.answers or result.error else "embedded",
            wording.confidences(result),
            ", ".join(f"{curve[-1]:.3g}" for curve in result.losses.values() if curve),
        )
        for result in results
    )
    outcomes = [outcome for outcome in map(solved, results) if outcome is not None and run.answers]
    total = _note(f"Solved {sum(outcomes)} of {len(outcomes)}.") if outcomes else ""
    return title + total + _table(("task", "result", "confidence", "last losses"), list(rows))


def _attempts(result: Result, views: int) -> str:
    parts = [_title(f"{result.task.id}: {wording.outcome(result)[0]}")]
    for index, (pair, ranked) in enumerate(zip(result.task.test, result.candidates, strict=False)):
        figures = [_figure(f"test {index}", pair.input)]
        for number, c in enumerate(ranked[:2], 1):
            caption = f"attempt {number}{_mark(c, pair.output)}\n{wording.support(c, views)}"
            figures.append(_figure(f"{caption}, confidence {c.confidence or 0:.2f}", c.grid))
        parts.append(_row(figures + [_figure("answer", pair.output)] * bool(pair.output)))
    return "".join(parts)


def fitted(
    method: str,
    pairs: Sequence[tuple[Grid, Grid]],
    answers: Sequence[Sequence[Candidate]],
    losses: Mapping[str, Sequence[float]],
    nearest: Sequence[Neighbour],
) -> str:
    demonstrations = [
        _figure(f"train {index}{_mark(r[0], y) if r else ' ✗'}", x, r[0].grid if r else None)
        for index, ((x, y), r) in enumerate(zip(pairs, answers, strict=False))
    ]
    peak = max((loss for curve in losses.values() for loss in curve), default=0)
    curves = [
        _captioned(
            f"{name}: {len(curve)} steps, from {curve[0]:.3g} to {curve[-1]:.3g}",
            _curve(curve, peak),
        )
        for name, curve in losses.items()
        if curve
    ]
    return "".join(
        [
            _title(f"Fitted by {method}: its answers to the demonstrations"),
            _row(demonstrations),
            _title("Loss") + _row(curves),
            _title("Nearest training tasks") + neighbours(nearest),
        ]
    )


def _curve(values: Sequence[float], peak: float) -> str:
    """From 0 at the bottom to `peak` at the top."""
    points = " ".join(
        f"{240 * step / max(1, len(values) - 1):.1f},{78 - 76 * value / (peak or 1):.1f}"
        for step, value in enumerate(values)
    )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="loss curve" width="240" '
        'height="80" style="border:1px solid #8884">'
        f'<polyline points="{points}" fill="none" stroke="{svg.PALETTE[1]}"/></svg>'
    )


def scores(scores: Scores) -> str:
    table = _table(wording.SCORE_HEADINGS, wording.score_rows(scores))
    labels = _table(wording.LABEL_HEADINGS, wording.label_rows(scores)) if scores.by_label else ""
    return table + _note(wording.score_notes(scores)) + _note(wording.seen(scores.seen)) + labels


def explanation(found: Explanation) -> str:
    parts = _row(_known_task(id, [f"{weight:.2f} × {id}"]) for id, weight in found.parts.items())
    title = _title(wording.VERDICTS[found.verdict][0])
    rivals = "".join(
        _row(
            [_figure(wording.rival(r), r.input, r.grid), _known_task(r.nearest.id, [r.nearest.id])]
        )
        for r in found.rivals
    )
    return title + _table(("evidence", ""), wording.evidence(found)) + parts + rivals


def neighbours(found: Sequence[Neighbour]) -> str:
    note = _note(wording.all_distant(found))
    if len(found) > _NEIGHBOURS:
        return note + _table(("task", ""), [(n.id, ", ".join(wording.about(n))) for n in found])
    return note + _row(_known_task(n.id, [n.id, *wording.about(n)], n.set) for n in found)


def neighbours_by_task(found: Mapping[str, Sequence[Neighbour]]) -> str:
    if len(found) <= PICTURED:
        return "".join(_title(f"Nearest to {id}") + neighbours(each) for id, each in found.items())
    return _table(("task", "nearest rules"), [(id, wording.listed(n)) for id, n in found.items()])


def _known_task(id: str, caption: Sequence[str], set: str | None = None) -> str:
    """With its smallest demonstration, if it is a public task that is at hand."""
    known = tasks_at_hand(set or "arc1/train")
    return _figure("\n".join(caption), *wording.smallest_pair(known[id]) if id in known else ())


def walk(grid: Grid, shares: Sequence[float], answers: Sequence[Sequence[Candidate]]) -> str:
    figures = [
        _figure(f"{share:.2f} of b\n{r[0].votes if r else 0} votes", r[0].grid if r else None)
        for share, r in zip(shares, answers, strict=True)
    ]
    return _row([_figure("input", grid), *figures])


def trace(grid: Grid, answer: Grid | None, certainty: Sequence[Sequence[float]]) -> str:
    lowest = min(map(min, certainty))
    caption = f"probability of each cell's colour\nwhite is 1; the lowest is {lowest:.2f}"
    shades = [[f"#{f'{round(255 * value):02x}' * 3}" for value in row] for row in certainty]
    pictures = [_figure("input", grid), _figure("answer" if answer else "no border", answer)]
    return _row([*pictures, _captioned(caption, svg.squares(shades))])


def _mark(candidate: Candidate, answer: Grid | None) -> str:
    return "" if answer is None else " ✓" if candidate.grid == answer else " ✗"


def _figure(caption: str, *grids: Grid | None) -> str:
    return _captioned(caption, " &rarr; ".join(svg.grid(list(g)) if g else "?" for g in grids))


def _captioned(caption: str, picture: str) -> str:
    return (
        f'<div><div style="display:flex;gap:6px;align-items:center">{picture}</div>'
        f'<div style="white-space:pre-line">{escape(caption)}</div></div>'
    )


def _row(figures: Iterable[str]) -> str:
    style = "display:flex;flex-wrap:wrap;gap:24px;margin:8px 0"
    return f'<div style="{style}">{"".join(figures)}</div>'


def _title(text: str) -> str:
    return f"<div><b>{escape(text)}</b></div>"


def _note(text: str) -> str:
    return f"<p>{escape(text)}</p>" if text else ""


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        inner = "".join(f'<{tag} style="{_CELL}">{escape(c)}</{tag}>' for c in cells)
        return f"<tr>{inner}</tr>"

    body = "".join(line("td", row) for row in rows[:_LISTED])
    more = _note(f"{len(rows) - _LISTED:,} more are not shown.") if len(rows) > _LISTED else ""
    return f"<table>{line('th', headings)}{body}</table>{more}"
