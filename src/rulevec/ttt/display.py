"""How answers and fits are shown."""

from collections.abc import Iterator, Sequence

from rulevec.display import Figure, Gallery, Heading, Part, Text
from rulevec.display.notebook import curve
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Pair
from rulevec.ttt.records import Losses
from rulevec.ttt.votes import Candidate


def attempts_gallery(title: str, pair: Pair, ranked: Sequence[Candidate], views: int) -> Gallery:
    """Show an input with its two attempts, and with its true answer if that is known."""
    figures = [Figure([title], [pair.input])]
    for number, each in enumerate(ranked[:2], 1):
        support = f"{each.votes} of {views} votes"
        caption = [_marked(f"attempt {number}", each.grid, pair.output), Text(support, "dim")]
        if each.confidence is not None:
            caption.append(Text(f"confidence {each.confidence:.2f}", "dim"))
        figures.append(Figure(caption, [each.grid]))
    if len(ranked) < 2:
        reason = "no other answer" if ranked else "no view drew a grid"
        figures.append(Figure([f"attempt {len(ranked) + 1}", Text(reason, "dim")]))
    if pair.output is not None:
        figures.append(Figure(["answer"], [pair.output]))
    return Gallery(figures)


def fit_display(
    method: str, answered: Sequence[tuple[Grid, Grid, Sequence[Candidate]]], losses: Losses
) -> Iterator[Part]:
    figures = []
    for number, (x, y, ranked) in enumerate(answered):
        drawn = [each.grid for each in ranked[:1]]
        figures.append(
            Figure([_marked(f"train {number}", next(iter(drawn), None), y)], [x, *drawn])
        )
    peak = max((loss for each in losses.values() for loss in each), default=0)
    curves = [
        Figure([f"{name}: {len(x)} steps, from {x[0]:.3g} to {x[-1]:.3g}"], svg=curve(x, peak))
        for name, x in losses.items()
        if x
    ]
    yield from (Heading(f"Fitted by {method}: its answers to the demonstrations"), Gallery(figures))
    yield from (Heading("Loss"), Gallery(curves))


def _marked(title: str, grid: Grid | None, answer: Grid | None) -> Text:
    if answer is None:
        return Text(title)
    return Text(f"{title} ✓ right", "green") if grid == answer else Text(f"{title} ✗ wrong", "red")
