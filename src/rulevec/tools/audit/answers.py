"""What the rules that fit the demonstrations expect of a test answer. No fit sees that answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from rulevec.tasks.grid import Grid
from rulevec.tools.audit.suspects import MAX_SUSPECT_CELLS, suspect_cells
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.votes import tally

MIN_AGREEMENT = 0.75


@dataclass(frozen=True, kw_only=True)
class Expected:
    """The frozen backbone's answer to a test input."""

    grid: Grid
    agreement: float = 0.0
    """The share of views that give it, among all rules that reproduce the demonstrations.

    It is 0 if there are fewer than two such rules, or if most views of one agree on another answer.
    """
    sure: Grid | None = None
    """1 for each cell that one fit was sure of. Only findings stored by version 0.3 have it."""

    def objection(self, answer: Grid) -> str | None:
        """Say what is wrong with `answer`, unless it is expected or the rules are unsure."""
        if answer == self.grid or self.agreement < MIN_AGREEMENT:
            return None
        if answer.shape != self.grid.shape:
            return "its size is {}×{}, expected {}×{}".format(*answer.shape, *self.grid.shape)
        cells = suspect_cells(answer, self.grid)
        if len(cells) > MAX_SUSPECT_CELLS:
            return f"{len(cells)} of its {len(answer.cells)} cells differ from the expected answer"
        return " and ".join(map(str, cells))


def expected_answer(fit: Fitted, rules: Sequence[Fitted], grid: Grid) -> Expected | None:
    """The answer to `grid` that most views of the `rules` give. Without rules, it is the fit's."""
    ranked = tally(view for each in rules or [fit] for view in each.views(grid))
    if not ranked:
        return None
    answer, views = ranked[0], fit.voting.views * len(fit.variants)
    others = (c for rule in rules for c in rule.predict(grid) if c.grid != answer.grid)
    if len(rules) < 2 or any(other.votes > views / 2 for other in others):
        return Expected(grid=answer.grid)
    return Expected(grid=answer.grid, agreement=answer.votes / (views * len(rules)))
