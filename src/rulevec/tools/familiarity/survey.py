"""One task against all known rules: which of them explain it, and so how familiar it is."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from rulevec.engine.packed import passes_of
from rulevec.model.canvas import longest_side
from rulevec.model.embeddings import Vectors
from rulevec.model.neighbours import GOOD_SHARE, Match
from rulevec.tasks.task import Demonstrations, Task
from rulevec.tools.familiarity.chains import Chain, search_chains
from rulevec.tools.familiarity.known import KnownRules
from rulevec.ttt.methods import Fitter
from rulevec.ttt.trials import Trial, Trials

NEARLY_ALL = 0.9  # where one rule explains this share, no chain is searched for


@dataclass(frozen=True, eq=False)
class Survey:
    """Each search runs when its result is first asked for."""

    known: KnownRules
    fitter: Fitter
    task: Task
    vector: Vectors
    """The task's fitted vector."""

    @cached_property
    def trials(self) -> Trials:
        model, budget = self.fitter.model, self.fitter.settings.token_budget
        pairs = Demonstrations.of(self.task, longest_side(model.canvas)).sorted().pairs
        return Trials.of(passes_of(model.backbone, model.canvas, budget), pairs)

    @cached_property
    def best(self) -> list[Trial]:
        """The few single rules that explain the task best, in that order."""
        return self.known.search(self.trials, self.vector)

    @cached_property
    def chain(self) -> Chain | None:
        if self.trials.is_right(self.best[0]) or self.trials.explained(self.best[0]) >= NEARLY_ALL:
            return None
        return search_chains(self.known, self.fitter, self.trials, self.vector)

    @cached_property
    def good(self) -> dict[Trial, Match]:
        """Those of the best that explain a good part. Any other may be right by chance."""
        shares = {trial: self.trials.explained(trial) for trial in self.best}
        return {trial: self.match(trial, x) for trial, x in shares.items() if x >= GOOD_SHARE}

    @property
    def matches(self) -> tuple[Match, ...]:
        """The training tasks that explain a good part of the task, best first and each once."""
        found: dict[str, Match] = {}
        for match in self.good.values():
            if match.rule in self.known.model.embeddings:
                found.setdefault(match.rule, match)
        return tuple(found.values())

    def match(self, trial: Trial, explained: float) -> Match:
        shown = {colour for pair in self.trials.pairs for grid in pair for colour in grid.cells}
        disguise = trial.disguise.in_words(shown) or None
        return Match(rule=trial.name, disguise=disguise, explains=round(explained, 3))

    @property
    def familiarity(self) -> float:
        """Average what is explained by one known rule, by one or two, and by those or the fit."""
        one = max(map(self.trials.explained, self.best))
        two = max(one, self.chain.explained if self.chain else 0)
        fitted = max(two, self.trials.explained(Trial("", self.vector)))
        return round(fmean([one, two, fitted]), 3)
