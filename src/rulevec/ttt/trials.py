"""Running known rules on a task's demonstrations, with the frozen backbone and nothing fitted.

A model has thousands of rules, and a fit costs as much as a few hundred trials. So the likeliest
rules are tried on one demonstration, and only the best of them on the others.
"""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from rulevec.engine.packed import tokens_of
from rulevec.model.backbones import device_of
from rulevec.model.backend import upload
from rulevec.model.canvas import Placement, Sample, longest_side, read_cells, read_shape
from rulevec.model.embeddings import Vectors
from rulevec.model.model import Model
from rulevec.model.passes import Passes
from rulevec.tasks.grid import Grid, trusted_grid
from rulevec.tasks.overlap import Example
from rulevec.tasks.variants import IDENTITY, Variant
from rulevec.ttt.likelihood import given_to
from rulevec.ttt.no_rule import Chances, bits, guesses, mixed

MAX_PAIRS = 4  # the smallest demonstrations, on which rules are tried
MIN_TOKENS_PER_TRIAL = 16  # a smaller sample takes about as long
BUDGET_TOKENS, BUDGET_TRIALS = 7000, 40
"""A search may spend so many tokens, and so many trials more. Together they cost about one fit."""

# A rule is mixed with the guesses that need no rule, at the best of these weights. So a cell that
# it gets wrong costs a few bits, however sure the backbone was.
_WEIGHTS = np.array([0, 0.1, 0.3, 0.6, 0.9, 0.99, 0.999])[:, None]
# Of two rules that explain nearly as much, the fit's own proposal is more often the task's. So one
# that stands twice as far down must save this share of the bits more.
_RANK_SHARE = 0.02
WORD_RANK = 3
"""The first of the words stands this far down, so that a training task is named where both fit."""
# The words for turns are always tried. A part of a turn saves nothing, so a fit often misses it.
_TURNS = (
    *("mirror left to right", "mirror top to bottom", "transpose the grid"),
    *("mirror about the rising diagonal", "turn the grid a quarter clockwise"),
    *("turn the grid a quarter anticlockwise", "turn the grid by a half"),
)


@dataclass(frozen=True)
class Trial:
    """A known rule in one disguise."""

    name: str
    vector: Vectors = field(compare=False, repr=False)
    disguise: Variant = IDENTITY
    """How the task is turned and recoloured, compared with the rule."""
    is_learnt: bool = False
    """Whether `vector` was trained in that disguise. If not, the task's disguise is undone."""
    rank: float = field(default=1, compare=False)
    """How far down it stood among the proposals. Naming it costs the logarithm of that in bits."""

    @property
    def frame(self) -> Variant:
        """What is done to the task's grids before the backbone sees them."""
        return IDENTITY if self.is_learnt else self.disguise.inverse()


class Outcome(NamedTuple):
    grid: Grid | None
    """The answer, or None if the backbone drew no border."""
    chances: Chances
    """The probability of each cell of the true output, row after row."""
    doubt: float
    """The bits that the backbone's own answer costs it."""


class Trials:
    """Runs trials on some pairs, and remembers their outcomes. The first pair screens them."""

    def __init__(self, passes: Passes, pairs: Sequence[Example]) -> None:
        self.passes, self.pairs = passes, pairs
        self.outcomes: dict[tuple[Trial, int], Outcome] = {}
        outputs = [y for _, y in pairs]
        # Where nothing changes, copying the input is the rule, and so it is not a guess.
        kept = slice(-1 if all(x == y for x, y in pairs) else None)
        each = [
            np.reshape([*guesses(x, y, outputs[:n] + outputs[n + 1 :])][kept], (-1, len(y.cells)))
            for n, (x, y) in enumerate(pairs)
        ]
        self.without_rule = mixed(np.hstack(each))
        self.spent = 0.0
        """The bits that it took to name the rule before, if these pairs are the rest of a chain."""

    @classmethod
    def of(cls, passes: Passes, pairs: Sequence[Example]) -> "Trials":
        """Take the smallest pairs. One that changes nothing tells no rules apart, and goes last."""

        def cost(pair: Example) -> tuple[bool, int]:
            return pair[0] == pair[1], max(len(grid.cells) for grid in pair)

        return cls(passes, sorted(pairs, key=cost)[:MAX_PAIRS])

    def after(self, first: Trial, pairs: Sequence[Example]) -> "Trials":
        """Go on from the `pairs` that a first rule leaves, and still compare with these guesses."""
        rest = copy.copy(self)
        rest.pairs, rest.outcomes, rest.spent = pairs, {}, math.log2(first.rank)
        return rest

    @property
    def budget(self) -> int:
        """How many trials a search may run on the first pair."""
        sample = self._sample(IDENTITY, self.pairs[0], 0)
        (tokens,) = tokens_of(self.passes.backbone, self.passes.canvas, [sample]).tolist()
        return BUDGET_TRIALS + BUDGET_TOKENS // max(int(tokens), MIN_TOKENS_PER_TRIAL)

    def screen(self, trials: Iterable[Trial]) -> list[Trial]:
        """Run the trials on the first pair, and sort them, best first."""
        return self.ranked(trials, 1)

    def finalists(self, screened: Sequence[Trial], count: int) -> list[Trial]:
        """Run the best `3 * count` on a second pair, and the best `count` of those on all."""
        second = self.ranked(_varied(screened, 3 * count), 2)
        return self.ranked(_varied(second, count), len(self.pairs))

    def ranked(self, trials: Iterable[Trial], pairs: int) -> list[Trial]:
        """Run the trials on so many pairs, and sort them by the bits that they save there."""
        distinct, pairs = list(dict.fromkeys(trials)), min(pairs, len(self.pairs))
        self._run([(t, n) for n in range(pairs) for t in distinct if (t, n) not in self.outcomes])
        cells = sum(len(y.cells) for _, y in self.pairs[:pairs])
        per_bit = max(1, _RANK_SHARE * bits(self.without_rule[:cells]))

        def cost(trial: Trial) -> float:
            naming = math.log2(trial.rank) + (trial.disguise != IDENTITY)
            return per_bit * naming - self._saved(trial, pairs)

        return sorted(distinct, key=cost)

    def explained(self, trial: Trial) -> float:
        """The share of the outputs' cost that a trial saves, once naming it is paid for."""
        self.ranked([trial], len(self.pairs))
        saved = self._saved(trial, len(self.pairs)) - math.log2(trial.rank) - self.spent
        return max(0.0, saved / max(bits(self.without_rule), 1))

    def is_right(self, trial: Trial, pairs: int = MAX_PAIRS) -> bool:
        """Whether it gives the first `pairs` outputs exactly."""
        self.ranked([trial], pairs)
        return all(self.outcomes[trial, n].grid == y for n, (_, y) in enumerate(self.pairs[:pairs]))

    def _saved(self, trial: Trial, pairs: int) -> float:
        own = np.concatenate([self.outcomes[trial, n].chances for n in range(pairs)])
        without = self.without_rule[: len(own)]
        return float(np.log2(1 + _WEIGHTS * (own / without - 1)).sum(1).max())

    def _sample(self, frame: Variant, pair: Example, row: int) -> Sample:
        """Place a pair where it covers the fewest patches."""
        side = max(*pair[0].shape, *pair[1].shape)
        offset = 1 if side >= longest_side(self.passes.canvas) - 1 else 2
        return Sample(frame.apply(pair[0]), frame.apply(pair[1]), Placement(1, offset, offset), row)

    @torch.no_grad()
    def _run(self, todo: Sequence[tuple[Trial, int]]) -> None:
        if not todo:
            return
        device = device_of(self.passes.backbone)
        table = upload(np.array([trial.vector for trial, _ in todo], np.float32)[:, None], device)
        frames = [trial.frame for trial, _ in todo]
        samples = [self._sample(frames[row], self.pairs[n], row) for row, (_, n) in enumerate(todo)]
        for sample, logits in self.passes.logits(table, samples):
            logits, back = logits.nan_to_num(), frames[sample.row].inverse()
            cells = read_cells(logits, sample.placement, sample.target.shape).numpy(force=True)
            chances, grid = back.move(given_to(sample.target, cells)).ravel(), None
            if shape := read_shape(logits, sample.placement):
                if shape != sample.target.shape:
                    cells = read_cells(logits, sample.placement, shape).numpy(force=True)
                grid = back.apply(trusted_grid(shape, cells.argmax(-1).astype(np.uint8).tobytes()))
            # A wrong size costs a bit for each cell.
            share = 1 if shape == sample.target.shape else 0.5
            self.outcomes[todo[sample.row]] = Outcome(grid, share * chances, bits(cells.max(-1)))


def turns(model: Model) -> list[Trial]:
    centre, rank = model.embeddings.centre, WORD_RANK * len(_TURNS)
    known = (text for text in _TURNS if text in model.words)
    return [Trial(text.capitalize(), centre + model.words[text], rank=rank) for text in known]


def _varied(trials: Sequence[Trial], count: int) -> list[Trial]:
    """Take the first `count`, of which no more than a third belong to one rule."""
    taken = dict.fromkeys((trial.name for trial in trials), 0)

    def has_room(trial: Trial) -> bool:
        taken[trial.name] += 1
        return taken[trial.name] <= math.ceil(count / 3)

    return list(islice(filter(has_room, trials), count))
